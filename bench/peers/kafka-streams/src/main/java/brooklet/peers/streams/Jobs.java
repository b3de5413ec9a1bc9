package brooklet.peers.streams;

import static java.nio.charset.StandardCharsets.UTF_8;

import brooklet.peers.Json;
import brooklet.peers.Reading;
import brooklet.peers.Setup;
import brooklet.peers.Totals;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.Stores;

/** The topologies. Keys and values stay bytes wherever they can, and all stores are in memory. */
final class Jobs {
  static final Serde<Totals> TOTALS =
      Serdes.serdeFrom(
          (topic, totals) -> totals == null ? null : totals.toBytes(),
          (topic, bytes) -> bytes == null ? null : Totals.fromBytes(bytes));

  private Jobs() {}

  static Topology topology(Setup setup) {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<byte[], byte[]> input = builder.stream(setup.input());
    KStream<byte[], byte[]> results =
        switch (setup.job()) {
          case TUMBLING ->
              "dsl".equals(setup.shape()) ? suppressed(input) : inPlace(input, Setup.PANE);
          case HOPPING -> inPlace(input, Setup.HOPPING);
          case REKEY -> rekeyed(input, setup.partitions());
          case FILTER -> input.filter((key, json) -> Json.measurement(json) > Setup.THRESHOLD);
          case JOIN -> joined(input, builder.stream(setup.partners()));
          case NEXMARK -> throw new IllegalArgumentException("Nexmark is for Flink SQL");
        };
    results.to(setup.output());
    return builder.build();
  }

  private static KStream<byte[], byte[]> suppressed(KStream<byte[], byte[]> input) {
    Duration retention = Setup.PANE.plus(Setup.GRACE);
    return input
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(Setup.PANE, Setup.GRACE))
        .aggregate(
            Totals::new,
            (key, json, totals) -> totals.add(Json.measurement(json)),
            Materialized.<byte[], Totals>as(
                    Stores.inMemoryWindowStore("windows", retention, Setup.PANE, false))
                .withKeySerde(Serdes.ByteArray())
                .withValueSerde(TOTALS))
        .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream()
        .map(
            (at, totals) ->
                KeyValue.pair(
                    at.key(),
                    Json.summary(at.key(), at.window().start(), at.window().end(), totals)));
  }

  private static KStream<byte[], byte[]> inPlace(KStream<byte[], byte[]> input, Duration size) {
    return input
        .mapValues(json -> new Sample(0, Json.measurement(json)))
        .process(Panes.of(size, 1));
  }

  /**
   * The DSL's windows would drop most of a backlog here: after a repartition, the input partition
   * that is furthest ahead sets the stream time, and makes the others' records late.
   */
  private static KStream<byte[], byte[]> rekeyed(KStream<byte[], byte[]> input, int partitions) {
    return input
        .process(KeyBySensor::new)
        .repartition(Repartitioned.with(Serdes.ByteArray(), Sample.SERDE))
        .process(Panes.of(Setup.PANE, partitions));
  }

  private static KStream<byte[], byte[]> joined(
      KStream<byte[], byte[]> left, KStream<byte[], byte[]> right) {
    return left.join(
        right,
        Json::pair,
        JoinWindows.ofTimeDifferenceAndGrace(Setup.WITHIN, Setup.GRACE),
        StreamJoined.with(Serdes.ByteArray(), Serdes.ByteArray(), Serdes.ByteArray())
            .withDslStoreSuppliers(BuiltInDslStoreSuppliers.IN_MEMORY));
  }

  private static final class KeyBySensor
      extends ContextualProcessor<byte[], byte[], byte[], Sample> {
    @Override
    public void process(Record<byte[], byte[]> record) {
      Reading reading = Json.reading(record.value());
      Sample sample = new Sample(context().taskId().partition(), reading.measurement);
      context().forward(new Record<>(reading.sensorId.getBytes(UTF_8), sample, record.timestamp()));
    }
  }
}
