package server

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"sync"
)

// maxUnsent is how much of a response waits for its client in memory.
const maxUnsent = 256 << 10

// A spool takes a response at once and sends it at the client's pace, so that a client
// who stops reading holds a temporary file, and not the events that the response came from.
type spool struct {
	w http.ResponseWriter
	// failed is told when the client has gone, or has been dropped.
	failed func(error)

	mu sync.Mutex
	// What is unsent is the file from sent to size, and then the tail.
	file       *os.File
	sent, size int64
	tail       []byte
	sending    chan struct{} // closed when nothing is unsent, and nil after that
	broken     bool
}

func (s *spool) write(parts ...[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken {
		return
	}
	for _, part := range parts {
		// A full or read-only disk costs memory, which is better than the response.
		if len(s.tail)+len(part) <= maxUnsent || s.spill(part) != nil {
			s.tail = append(s.tail, part...)
		}
	}
	if s.sending == nil {
		s.sending = make(chan struct{})
		go s.send()
	}
}

// spill moves the tail to the file, and adds data after it.
func (s *spool) spill(data []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "belay-response-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that nobody can open it, and a crash leaves nothing
	}
	end := s.size
	for _, part := range [][]byte{s.tail, data} {
		if _, err := s.file.WriteAt(part, end); err != nil {
			return err
		}
		end += int64(len(part))
	}
	s.size, s.tail = end, nil
	return nil
}

func (s *spool) send() {
	for next := s.next(nil); next != nil; {
		_, err := io.Copy(s.w, next)
		if err == nil {
			err = http.NewResponseController(s.w).Flush()
		}
		if err != nil {
			s.failed(err)
		}
		next = s.next(err)
	}
}

// next takes the oldest of what is unsent. With none, or after a failure, it ends the sending.
func (s *spool) next(failure error) io.Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = failure != nil
	from, tail := s.sent, s.tail
	switch {
	case s.broken:
	case from < s.size:
		s.sent = s.size
		return io.NewSectionReader(s.file, from, s.size-from)
	case len(tail) > 0:
		s.tail = nil
		return bytes.NewReader(tail)
	}
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name()) // Windows removes no open file
	}
	close(s.sending)
	s.file, s.sent, s.size, s.tail, s.sending = nil, 0, 0, nil, nil
	return nil
}

// held is how many bytes the spool takes up.
func (s *spool) held() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size + int64(len(s.tail))
}

// wait returns once all is sent, or the client has gone. A handler must call it before it returns.
func (s *spool) wait() {
	s.mu.Lock()
	sending := s.sending
	s.mu.Unlock()
	if sending != nil {
		<-sending
	}
}
