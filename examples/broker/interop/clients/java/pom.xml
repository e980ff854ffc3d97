<?xml version="1.0" encoding="UTF-8"?>
<!-- Only lists what run.sh fetches besides the jars of bench/kafka. Nothing is compiled. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>sluice</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-streams</artifactId>
      <version>4.4.0</version>
    </dependency>
    <!-- It runs only on its own release of Connect, which bench/kafka/mirror-maker fetches. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-file</artifactId>
      <version>4.3.1</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeArtifactIds>kafka-streams,rocksdbjni,connect-file</includeArtifactIds>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
