package brooklet.peers.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import brooklet.peers.Json;
import brooklet.peers.Setup;
import brooklet.peers.Totals;
import java.io.Serializable;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.WindowAssigner;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** Incremental aggregates into {@link Totals}. A key's text is its sensor's id. */
final class Windows {
  static final TumblingEventTimeWindows SECONDS = TumblingEventTimeWindows.of(Setup.PANE);

  private static final TypeInformation<Totals> TOTALS = TypeInformation.of(Totals.class);

  private Windows() {}

  interface Fold<T> extends Serializable {
    Totals into(Totals totals, T value);
  }

  /** Each key's totals of each second, for longer windows to merge. */
  static <T, K> DataStream<Tuple2<K, Totals>> panes(KeyedStream<T, K> input, Fold<T> fold) {
    WindowFunction<Totals, Tuple2<K, Totals>, K, TimeWindow> finish =
        (key, window, totals, out) -> out.collect(Tuple2.of(key, totals.iterator().next()));
    TypeInformation<Tuple2<K, Totals>> type = Types.TUPLE(input.getKeyType(), TOTALS);
    return input.window(SECONDS).aggregate(new Folding<>(fold), finish, TOTALS, type);
  }

  static <T, K> DataStream<Message> summaries(
      KeyedStream<T, K> input, WindowAssigner<Object, TimeWindow> windows, Fold<T> fold) {
    WindowFunction<Totals, Message, K, TimeWindow> finish =
        (key, window, folded, out) -> {
          byte[] sensor = key.toString().getBytes(UTF_8);
          Totals totals = folded.iterator().next();
          byte[] summary = Json.summary(sensor, window.getStart(), window.getEnd(), totals);
          out.collect(Message.of(sensor, summary));
        };
    TypeInformation<Message> type = TypeInformation.of(Message.class);
    return input.window(windows).aggregate(new Folding<>(fold), finish, TOTALS, type);
  }

  private record Folding<T>(Fold<T> fold) implements AggregateFunction<T, Totals, Totals> {
    @Override
    public Totals createAccumulator() {
      return new Totals();
    }

    @Override
    public Totals add(T value, Totals totals) {
      return fold.into(totals, value);
    }

    @Override
    public Totals getResult(Totals totals) {
      return totals;
    }

    @Override
    public Totals merge(Totals first, Totals second) {
      return first.merge(second);
    }
  }
}
