import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.TimeZone;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.storage.Converter;

/** Prints what Kafka Connect makes of each argument after the first, as a sink would get it. */
public class ReadConnectJson {
    public static void main(String[] args) throws java.io.IOException {
        TimeZone.setDefault(TimeZone.getTimeZone("UTC"));
        try (Converter converter = new JsonConverter()) {
            converter.configure(Map.of(), false);
            for (String text : Arrays.asList(args).subList(1, args.length)) {
                byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
                SchemaAndValue read = converter.toConnectData("topic", bytes);
                ConnectSchema.validateValue(read.schema(), read.value());
                System.out.println(read.value());
            }
        }
    }
}
