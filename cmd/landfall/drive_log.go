package main

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/errors"
	"gopkg.in/natefinch/lumberjack.v2"

	"landfall/internal/term"
	"landfall/lanes"
	"landfall/lanes/faults"
	"landfall/projections/explain"
)

// A log file is rotated at this size, and this many old ones are kept.
const (
	logMegabytes = 10
	logBackups   = 3
)

type logFormat string

const logJSON logFormat = "json"

type logFlags struct {
	Format logFormat `name:"log-format" enum:"text,json" default:"text" help:"Write progress as text (the default), or as json with one object on each line."`
}

// A driveLog is the destination of drive's progress: stderr or a file, as text or JSON.
type driveLog struct {
	// show writes one report. It is nil for text on stderr, which app.drive handles by default.
	show func(lanes.Report)
	// end records how drive ended.
	end func(error)
}

func (a *app) openLog(format logFormat, path string) (driveLog, error) {
	var to io.Writer = os.Stderr
	if path != "" {
		to = &lumberjack.Logger{Filename: a.path(path), MaxSize: logMegabytes, MaxBackups: logBackups}
		if _, err := to.Write(nil); err != nil {
			return driveLog{}, usageError(errors.Wrap(err, "open the log file"), "give --log-file a path that you can write")
		}
	}
	switch {
	case format == logJSON:
		if path == "" {
			// Only JSON records may be written to stderr, so other output is discarded. The final error becomes a
			// record.
			a.progress = printerTo(io.Discard)
		}
		log := &jsonLog{Logger: slog.New(slog.NewJSONHandler(to, nil))}
		return driveLog{show: log.show, end: log.end}, nil
	case path != "":
		log := &driveProgress{Printer: printerTo(to), layout: time.DateTime}
		return driveLog{show: log.show, end: func(err error) {
			log.Linef("%s %s", time.Now().Format(log.layout), exitMessage(err))
			_ = log.Flush()
		}}, nil
	default:
		return driveLog{end: func(error) {}}, nil
	}
}

func printerTo(w io.Writer) *term.Printer { return &term.Printer{Writer: bufio.NewWriter(w)} }

func failed(err error) bool { return err != nil && !errors.Is(err, errWaiting) }

func exitMessage(err error) string {
	if failed(err) {
		return "failed: " + err.Error()
	}
	return "stopped"
}

// A jsonLog writes a record for each event, note and change of the lanes.
type jsonLog struct {
	*slog.Logger
	// lanes is the summary of the lanes that was last logged, so that only changes are logged.
	lanes string
}

func (l *jsonLog) show(r lanes.Report) {
	for _, note := range r.Notes {
		l.Warn(note)
	}
	for _, e := range r.Events {
		level := slog.LevelInfo
		if tone := toneOf(e); tone == term.Warn || tone == term.Bad {
			level = slog.LevelWarn
		}
		record := slog.NewRecord(e.Time, level, explain.Describe(e), 0)
		record.Add("seq", e.Seq, "type", e.Type(), "actor", e.Actor)
		for _, field := range [][2]string{{"story", string(e.Story)}, {"wave", string(e.Wave)}, {"job", string(e.Job)}} {
			if field[1] != "" {
				record.Add(field[0], field[1])
			}
		}
		_ = l.Handler().Handle(context.Background(), record)
	}
	if line := lanesSummary(r.Lanes); line != l.lanes {
		l.lanes = line
		var groups []slog.Attr
		for _, lane := range r.Lanes {
			groups = append(groups, slog.Group(string(lane.Name), "running", lane.Running, "ceiling", lane.Ceiling, "idle", lane.IdleCode))
		}
		l.LogAttrs(context.Background(), slog.LevelInfo, "lanes", groups...)
	}
}

func (l *jsonLog) end(err error) {
	if failed(err) {
		l.Error(exitMessage(err), "hints", faults.Hints(err))
	} else {
		l.Info(exitMessage(err))
	}
}
