package brooklet.peers.flink;

import brooklet.peers.Setup;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.catalog.Column;
import org.apache.flink.table.types.DataType;

/** Runs one query in Flink SQL, exactly-once, until it has read all that its topics hold. */
public final class Nexmark {
  private static final Map<String, String> COLUMNS =
      Map.of(
          "people",
          "id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING,"
              + " state STRING, date_time BIGINT, extra STRING",
          "auctions",
          "id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT,"
              + " date_time BIGINT, expires BIGINT, seller BIGINT, category BIGINT, extra STRING",
          "bids",
          "auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING,"
              + " date_time BIGINT, extra STRING",
          "labels",
          "id BIGINT, label STRING, date_time BIGINT");

  private static final Map<String, String> TUNING =
      Map.of(
          "table.exec.mini-batch.enabled", "true",
          "table.exec.mini-batch.allow-latency", "2s",
          "table.exec.mini-batch.size", "50000",
          "table.optimizer.agg-phase-strategy", "TWO_PHASE",
          "table.exec.sink.upsert-materialize", "NONE",
          "table.local-time-zone", "UTC",
          "taskmanager.memory.managed.size", "512m",
          "pipeline.generic-types", "true");

  private Nexmark() {}

  public static void main(String[] args) throws Exception {
    Setup setup = Setup.fromSystemProperties();
    Configuration config = Main.config(setup);
    TUNING.forEach(config::setString);
    TableEnvironment tables =
        StreamTableEnvironment.create(
            StreamExecutionEnvironment.createLocalEnvironment(setup.threads(), config));
    tables.getConfig().addConfiguration(config);
    declareInput(tables, setup);
    Table results = tables.sqlQuery(Setup.property("query").replace('"', '`'));
    String key = Setup.property("key");
    results
        .executeInsert(sink(setup, results, key.isEmpty() ? List.of() : List.of(key.split(","))))
        .await();
  }

  /** A query that needs no watermark reads the table that has none, and so pays for none. */
  private static void declareInput(TableEnvironment tables, Setup setup) {
    COLUMNS.forEach(
        (name, columns) -> {
          String timed =
              ", ts AS TO_TIMESTAMP_LTZ(date_time, 3),"
                  + " WATERMARK FOR ts AS ts - INTERVAL '4' SECOND";
          String with = ") WITH (" + sourceOptions(setup, name) + ")";
          String prefix = "labels".equals(name) ? "versions_of_" : "timed_";
          tables.executeSql("CREATE TABLE " + name + " (" + columns + with);
          tables.executeSql("CREATE TABLE " + prefix + name + " (" + columns + timed + with);
        });
    tables.executeSql(
        "CREATE VIEW timed_labels AS SELECT id, label, ts FROM (SELECT *, ROW_NUMBER() OVER"
            + " (PARTITION BY id ORDER BY ts DESC) AS age FROM versions_of_labels) WHERE age = 1");
    tables.executeSql(
        "CREATE VIEW dated_bids AS SELECT *,"
            + " DATE_FORMAT(TO_TIMESTAMP_LTZ(date_time, 3), 'yyyy-MM-dd') AS `day`,"
            + " DATE_FORMAT(TO_TIMESTAMP_LTZ(date_time, 3), 'HH:mm') AS `minute` FROM bids");
  }

  private static String sourceOptions(Setup setup, String name) {
    Map<String, String> options = clientOptions(setup, Setup.CONSUMER);
    options.put("connector", "kafka");
    options.put("topic", setup.topics() + "." + name);
    options.put("format", "json");
    options.put("scan.startup.mode", "earliest-offset");
    options.put("scan.bounded.mode", "latest-offset");
    options.put("properties.register.consumer.metrics", "false");
    return String.join(
        ", ",
        options.entrySet().stream()
            .map(option -> "'%s' = '%s'".formatted(option.getKey(), option.getValue()))
            .toList());
  }

  private static TableDescriptor sink(Setup setup, Table results, List<String> key) {
    Schema.Builder schema = Schema.newBuilder();
    for (Column column : results.getResolvedSchema().getColumns()) {
      DataType type = column.getDataType();
      schema.column(column.getName(), key.contains(column.getName()) ? type.notNull() : type);
    }
    Map<String, String> options = clientOptions(setup, Setup.PRODUCER);
    options.put("topic", setup.output());
    options.put("value.format", "json");
    options.put("sink.delivery-guarantee", "exactly-once");
    options.put("sink.transactional-id-prefix", setup.name());
    options.put("properties.register.producer.metrics", "false");
    if (!key.isEmpty()) {
      schema.primaryKey(key);
      options.put("key.format", "json");
      options.put("sink.buffer-flush.max-rows", "50000");
      options.put("sink.buffer-flush.interval", "2s");
    }
    TableDescriptor.Builder sink =
        TableDescriptor.forConnector(key.isEmpty() ? "kafka" : "upsert-kafka");
    options.forEach(sink::option);
    return sink.schema(schema.build()).build();
  }

  private static Map<String, String> clientOptions(Setup setup, Map<String, String> properties) {
    Map<String, String> options = new HashMap<>();
    options.put("properties.bootstrap.servers", setup.brokers());
    properties.forEach((name, value) -> options.put("properties." + name, value));
    return options;
  }
}
