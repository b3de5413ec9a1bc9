package brooklet.peers.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.flink.streaming.api.datastream.DataStreamUtils.reinterpretAsKeyedStream;

import brooklet.peers.Json;
import brooklet.peers.Reading;
import brooklet.peers.Setup;
import brooklet.peers.Totals;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.util.Collector;

/** The dataflows. The shape "key-by" shuffles every record, and "local" none. */
record Jobs(StreamExecutionEnvironment flink, Setup setup) {
  DataStream<Message> results() {
    return switch (setup.job()) {
      case TUMBLING, HOPPING -> summaries(readings(Jobs::keyedReading));
      case REKEY -> summaries(readings((key, json) -> Json.reading(json)));
      case FILTER -> filtered();
      case JOIN -> joined();
      case NEXMARK -> throw new IllegalArgumentException("Nexmark has a class of its own");
    };
  }

  private DataStream<Message> filtered() {
    Topics.Decoder<Message> keep =
        (key, json) -> Json.measurement(json) > Setup.THRESHOLD ? Message.of(key, json) : null;
    return flink.fromSource(
        Topics.source(setup, setup.input(), Message.class, keep),
        WatermarkStrategy.noWatermarks(),
        setup.input());
  }

  private DataStream<Message> joined() {
    return side(setup.input())
        .intervalJoin(side(setup.partners()))
        .between(Setup.WITHIN.negated(), Setup.WITHIN)
        .process(new Pair());
  }

  private KeyedStream<Message, String> side(String topic) {
    return keyed(timed(topic, Message.class, Message::of), side -> new String(side.key, UTF_8));
  }

  private DataStream<Message> summaries(DataStream<Reading> readings) {
    if (shuffles() || setup.threads() == 1) {
      KeyedStream<Reading, String> bySensor = keyed(readings, reading -> reading.sensorId);
      return windowed(bySensor, (totals, reading) -> totals.add(reading.measurement), false);
    }
    KeyedStream<Tuple2<LocalKey, Reading>, LocalKey> local =
        reinterpretAsKeyedStream(
            readings.map(new LocalKey.Assign()),
            pair -> pair.f0,
            TypeInformation.of(LocalKey.class));
    boolean isSpread = setup.job() == Setup.Job.REKEY;
    return windowed(local, (totals, pair) -> totals.add(pair.f1.measurement), isSpread);
  }

  /** If a sensor is spread over the subtasks, each folds its part and only panes are shuffled. */
  private <T, K> DataStream<Message> windowed(
      KeyedStream<T, K> input, Windows.Fold<T> fold, boolean isSpread) {
    Windows.Fold<Tuple2<K, Totals>> merge = (totals, pane) -> totals.merge(pane.f1);
    if (setup.job() == Setup.Job.HOPPING) {
      return Windows.summaries(
          reinterpretAsKeyedStream(Windows.panes(input, fold), pane -> pane.f0, input.getKeyType()),
          SlidingEventTimeWindows.of(Setup.HOPPING, Setup.PANE),
          merge);
    }
    if (isSpread) {
      return Windows.summaries(
          Windows.panes(input, fold).keyBy(pane -> pane.f0.toString(), Types.STRING),
          Windows.SECONDS,
          merge);
    }
    return Windows.summaries(input, Windows.SECONDS, fold);
  }

  private <T> KeyedStream<T, String> keyed(DataStream<T> input, KeySelector<T, String> key) {
    return shuffles()
        ? input.keyBy(key, Types.STRING)
        : reinterpretAsKeyedStream(input, key, Types.STRING);
  }

  private boolean shuffles() {
    return "key-by".equals(setup.shape());
  }

  private DataStream<Reading> readings(Topics.Decoder<Reading> decoder) {
    return timed(setup.input(), Reading.class, decoder);
  }

  private <T> DataStream<T> timed(String topic, Class<T> type, Topics.Decoder<T> decoder) {
    return flink.fromSource(
        Topics.source(setup, topic, type, decoder),
        WatermarkStrategy.forBoundedOutOfOrderness(Setup.GRACE),
        topic);
  }

  private static Reading keyedReading(byte[] key, byte[] json) {
    Reading reading = new Reading();
    reading.sensorId = new String(key, UTF_8);
    reading.measurement = Json.measurement(json);
    return reading;
  }

  private static final class Pair extends ProcessJoinFunction<Message, Message, Message> {
    private static final long serialVersionUID = 1;

    @Override
    public void processElement(Message left, Message right, Context at, Collector<Message> out) {
      out.collect(Message.of(left.key, Json.pair(left.value, right.value)));
    }
  }
}
