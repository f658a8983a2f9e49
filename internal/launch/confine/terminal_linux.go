package confine

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// A terminal is the process group that had the foreground when the command
// started, if that was ours. A shell in a cell takes the foreground and cannot
// give it back, since it cannot name a group outside.
type terminal struct{ group int }

func holdTerminal() (t terminal) {
	withForeground(func(_, group int) {
		if group == syscall.Getpgrp() {
			t.group = group
		}
	})
	return t
}

func (t terminal) reclaim() {
	withForeground(func(tty, group int) {
		// A group that still lives is the user's shell, which has put us in the background.
		if t.group != 0 && group != 0 && group != t.group && unix.Kill(-group, 0) == unix.ESRCH {
			signal.Ignore(unix.SIGTTOU)
			_ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, t.group)
		}
	})
}

func withForeground(use func(tty, group int)) {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return
	}
	defer tty.Close()
	if group, err := unix.IoctlGetUint32(int(tty.Fd()), unix.TIOCGPGRP); err == nil {
		use(int(tty.Fd()), int(group))
	}
}
