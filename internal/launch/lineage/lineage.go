// Package lineage finds the process behind a connection, and its ancestors. That needs Linux's /proc.
package lineage
