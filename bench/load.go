package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A caller is how one connection is made, and what it sends. It is leaner than
// net/http, to leave the processor to what is measured, and unlike wrk it can
// use a proxy and leaves no request unanswered, so that records can be counted.
type caller struct {
	address string
	// connect, if set, is a CONNECT request, after which TLS begins.
	connect string
	tls     *tls.Config
	// before and after surround a number that differs in each request.
	before, after string
}

// A result is one turn of one contender.
type result struct {
	requests int
	rate     float64
	p50, p99 time.Duration
	// cpu is the contender's own, for one request.
	cpu time.Duration
}

// drive keeps n connections busy for a while, taking the callers in turn. Any
// answer but 200 fails it.
func drive(ctx context.Context, callers []caller, n int, span time.Duration, measured ...*process) result {
	cpu := func() (total time.Duration) {
		for _, p := range measured {
			total += p.cpu()
		}
		return total
	}
	conns := make([]net.Conn, n)
	for i := range conns {
		conns[i] = must(callers[i%len(callers)].dial())
		defer conns[i].Close()
	}
	times := make([][]time.Duration, n)
	errs := make([]error, n)
	var running sync.WaitGroup
	cpuBefore := cpu()
	began := time.Now()
	for i, conn := range conns {
		running.Go(func() { times[i], errs[i] = callers[i%len(callers)].loop(conn, i*1_000_000, began.Add(span)) })
	}
	running.Wait()
	took := time.Since(began)
	used := cpu() - cpuBefore
	all := slices.Concat(times...)
	if err := cmp.Or(ctx.Err(), cmp.Or(errs...)); err != nil {
		check(fmt.Errorf("calling %s: %w", callers[0].address, err))
	}
	return result{len(all), float64(len(all)) / took.Seconds(), quantile(all, 0.5), quantile(all, 0.99),
		used / time.Duration(len(all))}
}

func (c caller) dial() (net.Conn, error) {
	conn, err := net.Dial("tcp", c.address)
	if err != nil || c.connect == "" {
		return conn, err
	}
	if _, err = conn.Write([]byte(c.connect)); err == nil {
		err = readAnswer(bufio.NewReader(conn))
	}
	secure := tls.Client(conn, c.tls)
	return secure, errors.Join(err, secure.Handshake())
}

func (c caller) loop(conn net.Conn, id int, until time.Time) (times []time.Duration, err error) {
	in := bufio.NewReaderSize(conn, 64<<10)
	request := append(make([]byte, 0, len(c.before)+len(c.after)+20), c.before...)
	err = conn.SetDeadline(until.Add(30 * time.Second))
	for now := time.Now(); err == nil && (now.Before(until) || times == nil); id++ {
		if _, err = conn.Write(append(strconv.AppendInt(request, int64(id), 10), c.after...)); err == nil {
			err = readAnswer(in)
		}
		if errors.Is(err, errClosing) {
			_ = conn.Close()
			if conn, err = c.dial(); err == nil {
				in.Reset(conn)
				err = conn.SetDeadline(until.Add(30 * time.Second))
			}
		}
		began := now
		now = time.Now()
		times = append(times, now.Sub(began))
	}
	if conn != nil {
		_ = conn.Close()
	}
	return times, err
}

// errClosing follows a whole answer. A proxy may close after one that overtook its request's body.
var errClosing = errors.New("the connection is closing")

// readAnswer reads a 200 whose length is given, that is chunked, or that has no body.
func readAnswer(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if err == nil && !bytes.Contains(line, []byte(" 200 ")) {
		status := string(line)
		rest, _ := in.Peek(in.Buffered())
		return fmt.Errorf("the answer was %s%s", status, rest)
	}
	length := 0
	closing := false
	chunked := false
	for err == nil && len(line) > 2 {
		const name = "content-length:"
		line, err = in.ReadSlice('\n')
		if len(line) > len(name) && bytes.EqualFold(line[:len(name)], []byte(name)) {
			length, err = strconv.Atoi(string(bytes.TrimSpace(line[len(name):])))
		}
		closing = closing || bytes.EqualFold(line, []byte("connection: close\r\n"))
		chunked = chunked || bytes.EqualFold(line, []byte("transfer-encoding: chunked\r\n"))
	}
	if err == nil && chunked {
		_, err = io.Copy(io.Discard, httputil.NewChunkedReader(in))
		length = len("\r\n")
	}
	if err == nil {
		_, err = in.Discard(length)
	}
	if err == nil && closing {
		return errClosing
	}
	return err
}
