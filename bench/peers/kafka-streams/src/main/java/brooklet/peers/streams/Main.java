package brooklet.peers.streams;

import brooklet.peers.Setup;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;

/** Runs one job on Kafka Streams, exactly-once, until it is killed. */
public final class Main {
  private Main() {}

  public static void main(String[] args) {
    Setup setup = Setup.fromSystemProperties();
    KafkaStreams streams = new KafkaStreams(Jobs.topology(setup), config(setup));
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    streams.start();
  }

  private static Properties config(Setup setup) {
    Properties config = new Properties();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, setup.name());
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, setup.brokers());
    config.put(StreamsConfig.STATE_DIR_CONFIG, setup.folder());
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    config.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, setup.threads());
    config.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    config.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64L << 20);
    config.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    long commitMs = setup.commitInterval().toMillis();
    config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, commitMs);
    // A longer poll would put off a commit.
    config.put(StreamsConfig.POLL_MS_CONFIG, Math.min(100, commitMs / 2));
    // Above a poll's records, or every poll would pause and resume its partition.
    config.put("buffered.records.per.partition", 20_000);
    Setup.CONSUMER.forEach((name, value) -> config.put(StreamsConfig.consumerPrefix(name), value));
    Setup.PRODUCER.forEach((name, value) -> config.put(StreamsConfig.producerPrefix(name), value));
    // Streams takes these only as booleans.
    config.put(StreamsConfig.consumerPrefix(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG), false);
    config.put(StreamsConfig.producerPrefix(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG), false);
    return config;
  }
}
