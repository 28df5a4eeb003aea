package local

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settleTime lets an editor finish a save of several steps before the file is read.
const settleTime = 50 * time.Millisecond

// FileWatcher notices when a file is written or replaced. It watches folders,
// because a watch on the file itself would stay with the old one after a rename.
type FileWatcher struct {
	events *fsnotify.Watcher
	path   string
	target string // path with its symbolic links resolved.
}

// WatchFile starts to watch path. The caller must call Close.
func WatchFile(path string) (*FileWatcher, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", path, err)
	}
	if err := events.Add(filepath.Dir(path)); err != nil {
		_ = events.Close()
		return nil, fmt.Errorf("watch %s: %w", path, err)
	}
	w := &FileWatcher{events: events, path: path}
	w.retarget()
	return w, nil
}

// Close ends the watch.
func (w *FileWatcher) Close() { _ = w.events.Close() }

// Run calls onChange after each change, until ctx ends.
func (w *FileWatcher) Run(ctx context.Context, onChange func()) {
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.events.Events:
			moved := w.retarget()
			if moved || (event.Name == w.path || event.Name == w.target) && event.Has(fsnotify.Write|fsnotify.Create) {
				settled = time.After(settleTime)
			}
		case <-w.events.Errors: //nolint:errcheck // Events were lost, and one of them may have been ours.
			settled = time.After(settleTime)
		case <-settled:
			onChange()
		}
	}
}

// retarget reports whether path now leads to another file, as when a mounted ConfigMap is updated.
func (w *FileWatcher) retarget() bool {
	target, err := filepath.EvalSymlinks(w.path)
	if err != nil || target == w.target {
		return false
	}
	w.target = target
	_ = w.events.Add(filepath.Dir(target)) // Without it, changes to the link itself are still seen.
	return true
}
