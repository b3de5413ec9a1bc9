package brooklet.peers.flink;

import brooklet.peers.Setup;
import java.io.Serializable;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.KafkaSinkBuilder;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceBuilder;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** The Kafka source and sink, without the clients' metrics. */
final class Topics {
  private Topics() {}

  /** Runs within the source, so no operator is spent on it. Null drops the record. */
  interface Decoder<T> extends Serializable {
    T decode(byte[] key, byte[] value);
  }

  static <T> KafkaSource<T> source(Setup setup, String topic, Class<T> type, Decoder<T> decoder) {
    KafkaSourceBuilder<T> source =
        KafkaSource.<T>builder()
            .setBootstrapServers(setup.brokers())
            .setGroupId(setup.name())
            .setClientIdPrefix(topic)
            .setTopics(topic)
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setDeserializer(new Decoding<>(type, decoder))
            .setProperty("register.consumer.metrics", "false")
            // Recovery uses the checkpoint's offsets. Those in Kafka are only for monitoring.
            .setProperty("commit.offsets.on.checkpoint", "false");
    Setup.CONSUMER.forEach(source::setProperty);
    return source.build();
  }

  static KafkaSink<Message> sink(Setup setup) {
    KafkaSinkBuilder<Message> sink =
        KafkaSink.<Message>builder()
            .setBootstrapServers(setup.brokers())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(setup.name())
            // The default takes a new transactional id for every checkpoint.
            .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
            .setRecordSerializer(
                KafkaRecordSerializationSchema.<Message>builder()
                    .setTopic(setup.output())
                    .setKeySerializationSchema(new Part(true))
                    .setValueSerializationSchema(new Part(false))
                    .build())
            .setProperty("register.producer.metrics", "false");
    Setup.PRODUCER.forEach(sink::setProperty);
    return sink.build();
  }

  private record Decoding<T>(Class<T> type, Decoder<T> decoder)
      implements KafkaRecordDeserializationSchema<T> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) {
      T decoded = decoder.decode(record.key(), record.value());
      if (decoded != null) {
        out.collect(decoded);
      }
    }

    @Override
    public TypeInformation<T> getProducedType() {
      return TypeInformation.of(type);
    }
  }

  private record Part(boolean isKey) implements SerializationSchema<Message> {
    @Override
    public byte[] serialize(Message message) {
      return isKey ? message.key : message.value;
    }
  }
}
