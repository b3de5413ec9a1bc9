package brooklet.peers;

import java.nio.ByteBuffer;

/** Count, sum, minimum and maximum. Public fields make it a POJO to Flink. */
public final class Totals {
  private static final int BYTES = 32;

  public long count;
  public double sum;
  public double min = Double.POSITIVE_INFINITY;
  public double max = Double.NEGATIVE_INFINITY;

  public Totals add(double measurement) {
    count++;
    sum += measurement;
    min = Math.min(min, measurement);
    max = Math.max(max, measurement);
    return this;
  }

  public Totals merge(Totals other) {
    count += other.count;
    sum += other.sum;
    min = Math.min(min, other.min);
    max = Math.max(max, other.max);
    return this;
  }

  public byte[] toBytes() {
    ByteBuffer buffer = ByteBuffer.allocate(BYTES);
    return buffer.putLong(count).putDouble(sum).putDouble(min).putDouble(max).array();
  }

  public static Totals fromBytes(byte[] bytes) {
    ByteBuffer buffer = ByteBuffer.wrap(bytes);
    Totals totals = new Totals();
    totals.count = buffer.getLong();
    totals.sum = buffer.getDouble();
    totals.min = buffer.getDouble();
    totals.max = buffer.getDouble();
    return totals;
  }
}
