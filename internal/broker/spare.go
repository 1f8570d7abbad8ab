package broker

import (
	"os"
	"path/filepath"
)

// UnneededCopies returns the folders of the store's copies that nothing needs once the
// log has been read whole. Those from before any damage are never spare.
func UnneededCopies(dir string) (spare []string) {
	if exists(filepath.Join(dir, alarmName)) {
		return nil
	}
	copies := filepath.Join(dir, copiesName)
	entries, _ := os.ReadDir(copies) // there is none until a holder has been killed
	for _, c := range entries {
		if c.Name() != draftName && !isPinned(copies, c) {
			spare = append(spare, filepath.Join(copies, c.Name()))
		}
	}
	return spare
}
