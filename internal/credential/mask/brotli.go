package mask

import (
	"bufio"
	"io"

	"github.com/andybalholm/brotli"
)

// The brotli package reports "excessive input" for a good stream whose last bits come in two
// reads. So it is given the last byte at hand by itself: after that one, no input can be left over.

func openBrotli(in *bufio.Reader) (io.Reader, error) {
	var given int
	stream := brotli.NewReader(readerFunc(func(p []byte) (int, error) {
		_, err := in.Peek(1)
		if err != nil {
			return 0, err
		}
		given, err = in.Read(p[:min(len(p), max(1, in.Buffered()-1))])
		return given, err
	}))
	return readerFunc(func(p []byte) (int, error) {
		n, err := stream.Read(p)
		if err != nil && given == 1 && err.Error() == "brotli: excessive input" {
			err = io.EOF
		}
		return n, err
	}), nil
}
