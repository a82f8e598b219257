// Package checkpoint records what each call does to a workspace, so that files and
// conversation can be put back together to any call.
//
//	archive := checkpoint.Open(filepath.Join(home, "changes"))
//	defer archive.Close()
//	offer, err := archive.Track(checkpoint.Workspace{Dir: dir})
//	config.Add(offer)
//	config.Store = archive.Wrap(config.Store)
//
// The archive keeps one copy of the workspace. A checkpoint brings that up to date, just
// before and just after each call with effects. What differs belongs to the calls that are
// running, and to nobody if none is. On Linux, inotify says where to look, so a checkpoint
// costs the same in a tree of any size.
//
// Git is never run and no link is followed, since the workspace may be hostile.
package checkpoint
