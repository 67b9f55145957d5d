package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestMaskHidesIDsAndKeepsCodes(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"no order 550e8400-e29b-41d4-a716-446655440000.":                   "no order *.",
		"no order 1042, line 12":                                           "no order *, line 12",
		"order-17 and acct_9 (#5, id=7)":                                   "order-* and acct_* (#*, id=*)",
		"customer cus_NffrFeUfNV and 01ARZ3NDEKTSV4RRFFQ69G5F":             "customer cus_* and *",
		"object 507f1f77bcf86cd799439011, commit deadbeef":                 "object *, commit *",
		"dial tcp 10.0.0.7:54321: timeout":                                 "dial tcp 10.0.0.7:*: timeout",
		"HTTP 503, http-500, status=429, E-101":                            "",
		"x509: sha256 is not float64, nor base64 (40P01)":                  "",
		"INVALID_ARGUMENT: unique_violation in getUserByName":              "",
		`after 1500s, "id": "17", userId=17`:                               `after *, "id": "*", userId=*`,
		"ORA-942: address_line1, shipping_postalCode, s3Upload, k8sLookup": "",
		"注文 が ない":                                                          "",
	} {
		require.Equal(t, cmp.Or(want, text), mask(text))
	}
}

func TestLsGroupsErrorsThatDifferOnlyInIDs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var letters []*kgo.Record
	for i := range 333 {
		letters = append(letters, f.deadLetter("", "", fmt.Sprintf("payment %s of order %d: no account %s", uuid.New(), 99_900+i, rand.Text())))
	}
	f.Produce(append(letters, f.deadLetter("", "", "HTTP 500 from port 8080"), f.deadLetter("", "", "HTTP 503 from port 8080"))...)
	require.Regexp(t, `^COUNT .*\n +333 .* payment \* of order \*: no account \*\n +1 .* HTTP 500 from port 8080\n +1 .* HTTP 503 from port 8080\n$`,
		f.ok("ls", f.dlq, "-o", "errors"))
	require.Len(t, f.values(f.dlq, "--error", "payment * of order *"), 333)
}
