package brooklet.peers;

/** The fields of a reading that the jobs use. Its time is taken from Kafka's timestamp. */
public final class Reading {
  public String sensorId;
  public double measurement;
}
