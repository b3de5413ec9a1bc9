package brooklet.peers.flink;

/** A Kafka record's key and value. */
public final class Message {
  public byte[] key;
  public byte[] value;

  static Message of(byte[] key, byte[] value) {
    Message message = new Message();
    message.key = key;
    message.value = value;
    return message;
  }
}
