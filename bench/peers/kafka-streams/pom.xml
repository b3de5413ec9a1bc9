<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>brooklet</groupId>
    <artifactId>peers</artifactId>
    <version>0</version>
  </parent>
  <artifactId>kafka-streams</artifactId>

  <dependencies>
    <dependency>
      <groupId>brooklet</groupId>
      <artifactId>common</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-streams</artifactId>
      <version>4.4.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
