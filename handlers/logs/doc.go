// Package logs makes a whole Kafka endpoint of anything that can keep a log.
package logs
