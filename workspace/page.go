package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/workspace/internal/textedit"
)

const maxPageSize = 30 << 10

// pageSize keeps a result below the size at which the agent would cut it.
func pageSize(ctx context.Context) int {
	if call := belay.CallFrom(ctx); call.ResultLimit > 0 && !call.Direct {
		return min(maxPageSize, call.ResultLimit)
	}
	return maxPageSize
}

// A page is some lines of a text. If it has none, last is zero.
type page struct {
	belay.Result
	first, last, total int
}

// readPage returns the lines that in asks for, as far as they fit. They are bare, so
// that they cost few tokens and can be copied into an edit; all that is said about
// them is in the notes. With countAll it reads on to
// the end, to say how many there are.
func readPage(ctx context.Context, text io.Reader, in readArgs, countAll bool) (page, error) {
	var (
		result      belay.Result
		out         strings.Builder
		size        = pageSize(ctx)
		r           = bufio.NewReaderSize(text, size+utf8.UTFMax)
		first       = max(in.Offset, 1)
		last, total int
		full, lossy bool
	)
	for !full || countAll || total == last {
		raw, err := r.ReadSlice('\n')
		if len(raw) > 0 {
			total++
		}
		if len(raw) > 0 && total >= first && !full {
			line := string(raw)
			if rest, ok := strings.CutSuffix(line, "\r\n"); ok {
				line = rest + "\n"
			}
			clean := textedit.Clean(line)
			full = out.Len()+len(clean) > size
			if full && last == 0 {
				result.Notes = append(result.Notes, fmt.Sprintf("Line %d is too long, and was cut. See the rest in the shell, with cut -c.", total))
			}
			if !full || last == 0 {
				lossy = lossy || !utf8.ValidString(clip.Head(line, size))
				out.WriteString(clip.Head(clean, size))
				last = total
			}
			full = full || last-first+1 == in.Limit
		}
		for errors.Is(err, bufio.ErrBufferFull) && ctx.Err() == nil {
			_, err = r.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			countAll = true
			break
		}
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		if err != nil {
			return page{}, err
		}
	}

	result.Text = out.String()
	note := func(format string, args ...any) { result.Notes = append(result.Notes, fmt.Sprintf(format, args...)) }
	switch {
	case total == 0:
		note("The file is empty.")
	case last == 0:
		note("offset %d is past the end: the last line is %d.", first, total)
	case last < total && countAll:
		note("Lines %d-%d of %d. Continue with offset=%d.", first, last, total, last+1)
	case last < total:
		note("Lines %d-%d. Continue with offset=%d.", first, last, last+1)
	case first > 1:
		note("Lines %d-%d of %d.", first, last, total)
	}
	if lossy {
		note("The file is not UTF-8. U+FFFD stands for the bytes that are not, so keep it out of old_text.")
	}
	return page{result, first, last, total}, nil
}

// oneLine quotes a file's name if it could be taken for several lines of a list.
func oneLine(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
