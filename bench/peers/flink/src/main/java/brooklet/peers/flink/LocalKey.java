package brooklet.peers.flink;

import brooklet.peers.Reading;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;

/**
 * A sensor, with a hash that Flink assigns to the subtask that read it. Kafka and Flink hash keys
 * differently, so with several subtasks only such a key can skip the shuffle. It ties the job's
 * state to its parallelism.
 */
public final class LocalKey {
  public String sensorId;
  public int hash;

  @Override
  public int hashCode() {
    return hash;
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof LocalKey key && hash == key.hash && sensorId.equals(key.sensorId);
  }

  @Override
  public String toString() {
    return sensorId;
  }

  /** Gives each reading its key. */
  static final class Assign extends RichMapFunction<Reading, Tuple2<LocalKey, Reading>> {
    private static final long serialVersionUID = 1;
    /** Odd, so that every hash is reached, and large, so that similar keys stay apart. */
    private static final int STRIDE = 0x9e3779b9;

    private transient KeyGroupRange own;
    private transient int groups;

    @Override
    public void open(OpenContext context) {
      TaskInfo task = getRuntimeContext().getTaskInfo();
      groups = task.getMaxNumberOfParallelSubtasks();
      own =
          KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(
              groups, task.getNumberOfParallelSubtasks(), task.getIndexOfThisSubtask());
    }

    @Override
    public Tuple2<LocalKey, Reading> map(Reading reading) {
      LocalKey key = new LocalKey();
      key.sensorId = reading.sensorId;
      key.hash = reading.sensorId.hashCode();
      while (!own.contains(KeyGroupRangeAssignment.computeKeyGroupForKeyHash(key.hash, groups))) {
        key.hash += STRIDE;
      }
      return Tuple2.of(key, reading);
    }
  }
}
