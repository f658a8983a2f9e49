package confine

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dropPowers leaves this thread no capability, and no way to gain one.
func dropPowers() error {
	// Root cannot make a user namespace, and so a cell, without this one.
	var kept uint32
	if os.Geteuid() == 0 {
		kept = 1 << unix.CAP_SETFCAP
	}
	for capability := range uintptr(64) {
		if kept>>capability&1 == 1 {
			continue
		}
		// EINVAL is a capability that this kernel does not have.
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("dropping capabilities: %w", err)
		}
	}
	sets := [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

// landlockKnowsSockets reports whether Landlock has version 9, from Linux 7.1.
func landlockKnowsSockets() bool {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && version >= 9
}

// landlock lets this thread connect only to those sockets with a path that it
// or its descendants made.
func (p plan) landlock() error {
	if !p.Landlock {
		return nil
	}
	// Any rule on files forbids moving one between folders, unless that is granted.
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX | unix.LANDLOCK_ACCESS_FS_REFER}
	if p.Shared {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	root, err := os.OpenFile("/", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer root.Close()
	moves := unix.LandlockPathBeneathAttr{Allowed_access: unix.LANDLOCK_ACCESS_FS_REFER, Parent_fd: int32(root.Fd())}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno == 0 {
		defer unix.Close(int(rules))
		_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&moves)), 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0)
	}
	switch errno {
	case 0:
		return nil
	case unix.E2BIG:
		return errors.New("confined commands nest at most 16 deep: spawn this one without --confine, and it shares its parent's confinement")
	default:
		return fmt.Errorf("applying Landlock: %w", errno)
	}
}
