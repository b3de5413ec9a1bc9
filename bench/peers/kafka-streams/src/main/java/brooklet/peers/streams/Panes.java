package brooklet.peers.streams;

import brooklet.peers.Json;
import brooklet.peers.Setup;
import brooklet.peers.Totals;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/**
 * Windows that begin every second, by hand. A record is folded into one pane, a window is merged
 * from its panes as it closes, and the slowest origin decides when that is.
 */
final class Panes implements Processor<byte[], Sample, byte[], byte[]> {
  private static final String STORE = "panes";
  private static final long PANE = Setup.PANE.toMillis();
  private static final long GRACE = Setup.GRACE.toMillis();
  /** Holds {@link #closed}. It sorts after all panes, whose keys are a start and then a sensor. */
  private static final byte[] CLOSED_KEY = {(byte) 0xff};

  private final long size;
  /** Not stored: after a restart they only hold windows back until each origin has been heard. */
  private final long[] highestTimes;

  private ProcessorContext<byte[], byte[]> context;
  private KeyValueStore<byte[], byte[]> store;
  /** The end of the last window that was given, or 0. */
  private long closed;

  private Panes(Duration size, int origins) {
    this.size = size.toMillis();
    this.highestTimes = new long[origins];
  }

  static ProcessorSupplier<byte[], Sample, byte[], byte[]> of(Duration size, int origins) {
    return new ProcessorSupplier<>() {
      @Override
      public Processor<byte[], Sample, byte[], byte[]> get() {
        return new Panes(size, origins);
      }

      @Override
      public Set<StoreBuilder<?>> stores() {
        return Set.of(
            Stores.keyValueStoreBuilder(
                    Stores.inMemoryKeyValueStore(STORE), Serdes.ByteArray(), Serdes.ByteArray())
                .withCachingEnabled());
      }
    };
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    store = context.getStateStore(STORE);
    byte[] stored = store.get(CLOSED_KEY);
    closed = stored == null ? 0 : timeIn(stored);
  }

  @Override
  public void process(Record<byte[], Sample> record) {
    long start = record.timestamp() / PANE * PANE;
    if (start + size <= closed) {
      return;
    }
    byte[] key = keyOf(start, record.key());
    byte[] stored = store.get(key);
    Totals totals = stored == null ? new Totals() : Totals.fromBytes(stored);
    store.put(key, totals.add(record.value().measurement()).toBytes());

    int origin = record.value().origin();
    if (record.timestamp() > highestTimes[origin]) {
      highestTimes[origin] = record.timestamp();
      closeUpTo(Arrays.stream(highestTimes).min().orElseThrow() - GRACE);
    }
  }

  private void closeUpTo(long watermark) {
    if (closed == 0 && watermark > 0) {
      try (KeyValueIterator<byte[], byte[]> panes = store.all()) {
        closed = Math.min(timeIn(panes.next().key), watermark / PANE * PANE);
      }
    }
    while (closed + PANE <= watermark) {
      closed += PANE;
      give(closed - size, closed);
      store.put(CLOSED_KEY, keyOf(closed));
    }
  }

  private void give(long start, long end) {
    Map<ByteBuffer, Totals> windows = new HashMap<>();
    List<byte[]> spent = new ArrayList<>();
    try (KeyValueIterator<byte[], byte[]> panes = store.range(keyOf(start), keyOf(end))) {
      while (panes.hasNext()) {
        KeyValue<byte[], byte[]> pane = panes.next();
        byte[] sensor = Arrays.copyOfRange(pane.key, Long.BYTES, pane.key.length);
        windows.merge(ByteBuffer.wrap(sensor), Totals.fromBytes(pane.value), Totals::merge);
        if (timeIn(pane.key) == start) {
          spent.add(pane.key);
        }
      }
    }
    // Unlike `delete`, this does not read the old value.
    spent.forEach(key -> store.put(key, null));
    windows.forEach(
        (sensor, totals) -> {
          byte[] summary = Json.summary(sensor.array(), start, end, totals);
          context.forward(new Record<>(sensor.array(), summary, end - 1));
        });
  }

  private static byte[] keyOf(long time, byte... sensor) {
    return ByteBuffer.allocate(Long.BYTES + sensor.length).putLong(time).put(sensor).array();
  }

  private static long timeIn(byte[] key) {
    return ByteBuffer.wrap(key).getLong();
  }
}
