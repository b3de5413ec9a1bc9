package brooklet.peers.flink;

import brooklet.peers.Setup;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs one job on a Flink cluster within this process, exactly-once, until it is killed. */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws Exception {
    Setup setup = Setup.fromSystemProperties();
    StreamExecutionEnvironment flink =
        StreamExecutionEnvironment.createLocalEnvironment(setup.threads(), config(setup));
    new Jobs(flink, setup).results().sinkTo(Topics.sink(setup));
    flink.execute(setup.name());
  }

  static Configuration config(Setup setup) {
    return Configuration.fromMap(
        Map.ofEntries(
            Map.entry("execution.checkpointing.mode", "EXACTLY_ONCE"),
            Map.entry("execution.checkpointing.interval", setup.commitInterval().toMillis() + "ms"),
            Map.entry("execution.checkpointing.dir", Path.of(setup.folder()).toUri().toString()),
            Map.entry("state.backend.type", "hashmap"),
            Map.entry("pipeline.object-reuse", "true"),
            // Fail rather than fall back on Kryo, which is slow.
            Map.entry("pipeline.generic-types", "false"),
            // A backlog's windows close sooner, so checkpoints hold fewer of them.
            Map.entry("pipeline.auto-watermark-interval", "50ms"),
            // A run that restarted would be no fair figure.
            Map.entry("restart-strategy.type", "none"),
            Map.entry("io.tmp.dirs", setup.folder()),
            Map.entry("rest.bind-address", "127.0.0.1"),
            Map.entry("jobmanager.bind-host", "127.0.0.1"),
            Map.entry("taskmanager.bind-host", "127.0.0.1")));
  }
}
