package brooklet.peers.streams;

import java.nio.ByteBuffer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** A measurement, and which of its task's ordered inputs it came from. */
record Sample(int origin, double measurement) {
  static final Serde<Sample> SERDE =
      Serdes.serdeFrom((topic, sample) -> sample.toBytes(), (topic, bytes) -> fromBytes(bytes));

  private byte[] toBytes() {
    return ByteBuffer.allocate(1 + Double.BYTES).put((byte) origin).putDouble(measurement).array();
  }

  private static Sample fromBytes(byte[] bytes) {
    ByteBuffer buffer = ByteBuffer.wrap(bytes);
    return new Sample(buffer.get(), buffer.getDouble());
  }
}
