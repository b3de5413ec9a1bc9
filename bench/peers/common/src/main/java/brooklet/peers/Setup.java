package brooklet.peers;

import java.time.Duration;
import java.util.Locale;
import java.util.Map;

/**
 * What the harness asks for, in system properties.
 *
 * @param name the run's own, for its group, its transactions and its topics
 * @param topics the start of the input topics' names
 * @param folder an empty one, for state
 * @param shape which way to write the job, where a peer has several
 */
public record Setup(
    Job job,
    String brokers,
    String name,
    String topics,
    int partitions,
    String folder,
    String shape,
    int threads,
    Duration commitInterval) {

  public static final Duration GRACE = Duration.ofSeconds(2);
  public static final Duration PANE = Duration.ofSeconds(1);
  public static final Duration HOPPING = Duration.ofSeconds(60);
  public static final Duration WITHIN = Duration.ofSeconds(1);

  /** The filter keeps measurements above this, which is their median. */
  public static final double THRESHOLD = 1.0;

  public static final Map<String, String> CONSUMER =
      Map.of(
          "max.poll.records", "10000",
          "isolation.level", "read_committed",
          // The kernel sizes the buffer, and the broker has checked the sums.
          "receive.buffer.bytes", "-1",
          "check.crcs", "false",
          "enable.metrics.push", "false");

  public static final Map<String, String> PRODUCER =
      Map.of(
          "compression.type", "lz4",
          "batch.size", "262144",
          // A commit sends what is waiting, so this delays no result.
          "linger.ms", "100",
          "send.buffer.bytes", "-1",
          "transaction.timeout.ms", "120000",
          "enable.metrics.push", "false");

  /** The shapes of computation. Several of the harness's jobs differ only in their input. */
  public enum Job {
    TUMBLING,
    REKEY,
    HOPPING,
    FILTER,
    JOIN,
    NEXMARK
  }

  public static Setup fromSystemProperties() {
    return new Setup(
        Job.valueOf(property("job").toUpperCase(Locale.ROOT)),
        property("brokers"),
        property("name"),
        property("topics"),
        Integer.parseInt(property("partitions")),
        property("folder"),
        property("shape"),
        Integer.parseInt(property("threads")),
        Duration.ofMillis(Long.parseLong(property("commit.ms"))));
  }

  public String input() {
    return topics + ".readings";
  }

  public String partners() {
    return topics + ".partners";
  }

  public String output() {
    return name + ".out";
  }

  public static String property(String name) {
    String value = System.getProperty("peer." + name);
    if (value == null) {
      throw new IllegalArgumentException("give -Dpeer." + name);
    }
    return value;
  }
}
