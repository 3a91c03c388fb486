apiVersion: v2
name: laketail
description: Workers that follow Iceberg and Delta tables into Kafka or a database, and share the tables among them
version: 0.1.0
appVersion: 0.1.0
