package jsonwalk

import "strings"

// This file measures the strings and numbers of RFC 8259. Each function returns 0 if its text begins with none.
//
// Nearly all of a prompt is strings, with an escape every few words. A library's loop branches at
// each of those, and takes twice as long as this state machine, which branches once in eight bytes.

// A state says where in a string the machine is. It is also that state's place in a row of transitions.
type state = uint64

const (
	inText state = iota * stateBits
	afterBackslash
	fourHexToGo
	threeHexToGo
	twoHexToGo
	oneHexToGo
	// The machine never leaves these two.
	closed
	broken

	stateBits = 6
	stateMask = 1<<stateBits - 1
)

// follow is the grammar of a string, after its opening quote.
func follow(s state, c byte) state {
	isHex := strings.IndexByte("0123456789abcdefABCDEF", c) >= 0
	switch {
	case s == closed || s == broken:
		return s
	case s == inText && c == '"':
		return closed
	case s == inText && c == '\\':
		return afterBackslash
	case s == inText && c >= ' ':
		return inText
	case s == afterBackslash && c == 'u':
		return fourHexToGo
	case s == afterBackslash && strings.IndexByte(`"\/bfnrt`, c) >= 0:
		return inText
	case s == oneHexToGo && isHex:
		return inText
	case s >= fourHexToGo && isHex:
		return s + stateBits
	}
	return broken
}

// transitions has a row for each byte, in which follow's answer for a state lies at that state.
var transitions = func() (rows [256]uint64) {
	for c := range rows {
		for s := inText; s <= broken; s += stateBits {
			rows[c] |= follow(s, byte(c)) << s
		}
	}
	return rows
}()

// step is follow in one shift. Only the bits of stateMask count, in s and in the result.
func step(s state, c byte) state { return transitions[c] >> (s & stateMask) }

func stringLength(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	s := inText
	rest := text[1:]
	for len(rest) >= 8 {
		next := step(step(step(step(s, rest[0]), rest[1]), rest[2]), rest[3])
		next = step(step(step(step(next, rest[4]), rest[5]), rest[6]), rest[7])
		if next&stateMask >= closed {
			break
		}
		s = next
		rest = rest[8:]
	}
	for i, c := range rest {
		s = step(s, c)
		switch s & stateMask {
		case closed:
			return len(text) - len(rest) + i + 1
		case broken:
			return 0
		}
	}
	return 0
}

func numberLength(text []byte) (length int) {
	skip := func(oneOf string) bool {
		found := length < len(text) && strings.IndexByte(oneOf, text[length]) >= 0
		if found {
			length++
		}
		return found
	}
	skipDigits := func() bool {
		from := length
		for length < len(text) && '0' <= text[length] && text[length] <= '9' {
			length++
		}
		return length > from
	}
	skip("-")
	if !skip("0") && !skipDigits() {
		return 0
	}
	if skip(".") && !skipDigits() {
		return 0
	}
	if skip("eE") {
		skip("+-")
		if !skipDigits() {
			return 0
		}
	}
	return length
}
