package confine

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// keeperPowers are what the keeper needs in the cell's user namespace.
var keeperPowers = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE,
}

// rootPowers let root work in a folder of another user's, unpack an archive, and
// make a user namespace. None of them gets past a mount.
const rootPowers = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER |
	1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETFCAP

var capabilityHeader = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}

// sameIDs maps ids to themselves: all that this process has, if it holds the
// capability for that, or else its own.
func sameIDs(table string, own int, capability uint) (ids []syscall.SysProcIDMap) {
	var held [2]unix.CapUserData
	if unix.Capget(new(capabilityHeader), &held[0]) != nil || held[0].Effective>>capability&1 == 0 {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	ranges, _ := os.ReadFile(table)
	for line := range strings.Lines(string(ranges)) {
		var first, outside, size int
		_, _ = fmt.Sscan(line, &first, &outside, &size)
		ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
	}
	return ids
}

// dropPowers leaves this thread no capability but root's few, and no way to gain one.
func dropPowers() error {
	var kept uint32
	if os.Geteuid() == 0 {
		kept = rootPowers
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
	if err := unix.Capset(new(capabilityHeader), &sets[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
