package examples_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// This is not in the example's own module, whose test cache would miss a change to the page.
func TestIdempotencePageShowsTheTestedCode(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path) //nolint:gosec // named below
		require.NoError(t, err)
		return string(text)
	}
	var shown []string
	for _, block := range regexp.MustCompile("(?s)```(?:go|sql)\n(.*?)```").FindAllStringSubmatch(read("../docs/idempotence.md"), -1) {
		shown = append(shown, block[1])
	}
	table, _, _ := strings.Cut(read("idempotent/schema.sql"), "\nCREATE TABLE accounts")
	_, afterImports, _ := strings.Cut(read("idempotent/ledger.go"), "\n)\n\n")

	require.Equal(t, []string{table, afterImports, read("idempotent/prune.sql")}, shown)
}
