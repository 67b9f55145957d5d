package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/shunt/shunt/cmd/shunt/internal/escape"
)

// A console is the command's standard streams. Results go to out, and all else to err.
type console struct {
	in       io.Reader
	out, err io.Writer

	width    int  // of out; 0 unless it is a terminal
	watched  bool // err is a terminal
	attended bool // so is in, and someone can answer a question
}

func systemConsole() *console {
	con := &console{in: os.Stdin, out: os.Stdout, err: os.Stderr, watched: term.IsTerminal(int(os.Stderr.Fd()))}
	con.attended = con.watched && term.IsTerminal(int(os.Stdin.Fd()))
	con.width, _, _ = term.GetSize(int(os.Stdout.Fd())) // 0 with an error
	return con
}

// note tells the user something on one line.
func (c *console) note(format string, args ...any) {
	_, _ = c.Write([]byte(escape.Text(fmt.Sprintf(format, args...)) + "\n"))
}

// Write writes a line to err, in place of a progress bar if there is one.
func (c *console) Write(line []byte) (int, error) {
	c.eraseLine()
	return c.err.Write(line)
}

func (c *console) eraseLine() {
	if c.watched {
		fmt.Fprint(c.err, "\r\x1b[K")
	}
}

// reportGone tells of records that awaited replay until retention or compaction removed them.
func (c *console) reportGone(n int) {
	if n > 0 {
		c.note("No longer in Kafka: %s that awaited replay.", count(n, "record"))
	}
}

func (c *console) fail(err error) {
	for line := range strings.SplitSeq("shunt: "+strings.TrimPrefix(strings.TrimSpace(err.Error()), "shunt: "), "\n") {
		c.note("%s", strings.ReplaceAll(line, "\t", "  "))
	}
}

// logger returns a logger for the library's warnings. Its handler quotes what is not printable.
func (c *console) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(c, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// confirm asks a question, and returns nil if the answer is yes.
func (c *console) confirm(ctx context.Context, question string) error {
	fmt.Fprintf(c.err, "%s [y/N] ", escape.Text(question))
	answer := make(chan string, 1)
	go func() { // a read of a terminal cannot be interrupted; it ends with the process
		line, _ := bufio.NewReader(c.in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word != "y" && word != "yes" {
			return errors.New("not confirmed; nothing was changed")
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// count returns "1 record" or "2 records".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
