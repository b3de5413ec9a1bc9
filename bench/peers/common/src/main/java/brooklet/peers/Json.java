package brooklet.peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;

/** Jackson's streaming parser and generator, with no data binding and with fast doubles. */
public final class Json {
  private static final JsonFactory FACTORY =
      JsonFactory.builder()
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .build();

  private static final byte[] LEFT = "{\"left\":".getBytes(UTF_8);
  private static final byte[] RIGHT = ",\"right\":".getBytes(UTF_8);

  private Json() {}

  /** For a job that has the sensor in the record's key, and so need not decode it. */
  public static double measurement(byte[] json) {
    return parse(json, false).measurement;
  }

  public static Reading reading(byte[] json) {
    return parse(json, true);
  }

  private static Reading parse(byte[] json, boolean wantsSensor) {
    Reading reading = new Reading();
    try (JsonParser parser = FACTORY.createParser(json)) {
      parser.nextToken();
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        parser.nextToken();
        if ("measurement".equals(name)) {
          reading.measurement = parser.getDoubleValue();
        } else if (wantsSensor && "sensorId".equals(name)) {
          reading.sensorId = parser.getText();
        } else {
          parser.skipChildren();
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return reading;
  }

  public static byte[] summary(byte[] sensorId, long start, long end, Totals totals) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream(256);
    try (JsonGenerator json = FACTORY.createGenerator(bytes)) {
      json.writeStartObject();
      json.writeFieldName("sensorId");
      json.writeUTF8String(sensorId, 0, sensorId.length);
      json.writeNumberField("windowStart", start);
      json.writeNumberField("windowEnd", end);
      json.writeNumberField("count", totals.count);
      json.writeNumberField("sum", totals.sum);
      json.writeNumberField("min", totals.min);
      json.writeNumberField("max", totals.max);
      json.writeNumberField("avg", totals.sum / totals.count);
      json.writeEndObject();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return bytes.toByteArray();
  }

  /** Copies both sides without parsing them. */
  public static byte[] pair(byte[] left, byte[] right) {
    int length = LEFT.length + left.length + RIGHT.length + right.length + 1;
    ByteBuffer pair = ByteBuffer.allocate(length);
    return pair.put(LEFT).put(left).put(RIGHT).put(right).put((byte) '}').array();
  }
}
