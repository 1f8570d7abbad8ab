package log_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/events/log"
)

func ignore(events.Event) error { return nil }

func restored(b *testing.B, dir string, n int) (*log.Log, events.Head) {
	_, l := open(b, dir)
	head, err := l.Restore(b.Context(), bytes.NewReader(pack(b, history(b, n))))
	require.NoError(b, err)
	return l, head
}

func BenchmarkAppend(b *testing.B) {
	_, l := open(b, b.TempDir())
	var head events.Head
	for b.Loop() {
		e, err := l.Append(b.Context(), head, answer("text"))
		require.NoError(b, err)
		head = e.Head()
	}
}

func BenchmarkReplay(b *testing.B) {
	const n = 100_000
	dir := b.TempDir()
	owner, _ := restored(b, dir, n)
	_, client := open(b, dir)
	for name, l := range map[string]*log.Log{"owner": owner, "client": client} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, l.Read(b.Context(), events.Head{}, ignore))
			}
			b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}

func BenchmarkRestore(b *testing.B) {
	const n = 20_000
	backup := pack(b, history(b, n))
	for b.Loop() {
		_, l := open(b, b.TempDir())
		_, err := l.Restore(b.Context(), bytes.NewReader(backup))
		require.NoError(b, err)
	}
	b.ReportMetric(float64(n*b.N)/b.Elapsed().Seconds(), "events/s")
}

func BenchmarkReadNothingNew(b *testing.B) {
	l, head := restored(b, b.TempDir(), 1000)
	for b.Loop() {
		require.NoError(b, l.Read(b.Context(), head, ignore))
	}
}

func BenchmarkGetAll300(b *testing.B) {
	l, _ := restored(b, b.TempDir(), 3000)
	var seqs []events.Seq
	for seq := range events.Seq(300) {
		seqs = append(seqs, 1+seq*7)
	}
	for b.Loop() {
		_, err := l.GetAll(b.Context(), seqs)
		require.NoError(b, err)
	}
}

func BenchmarkPutBlob(b *testing.B) {
	_, l := open(b, b.TempDir())
	for i := 0; b.Loop(); i++ {
		_, err := l.PutBlob(b.Context(), fmt.Appendf(nil, "%4000d", i))
		require.NoError(b, err)
	}
}

func BenchmarkOpenAndClose(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		conn, _ := open(b, dir)
		conn.Close()
	}
}
