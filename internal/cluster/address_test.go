package cluster

import (
	"crypto/tls"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

func TestAnAddressBecomesHostAndPort(t *testing.T) {
	for text, want := range map[string]string{
		"kafka":                         "kafka:9092",
		" kafka_1.example.com.:1 ":      "kafka_1.example.com.:1",
		"PLAINTEXT://kafka":             "kafka:9092",
		"\tsasl_ssl :// kafka:9093/ \n": "kafka:9093",
		"kafka/":                        "kafka:9092",
		"PLAINTEXT://:9093":             "localhost:9093",
		"10.0.0.1":                      "10.0.0.1:9092",
		"::1":                           "[::1]:9092",
		"[::1]":                         "[::1]:9092",
		"SSL://[::1]:9093/":             "[::1]:9093",
		"fe80::1%eth0":                  "[fe80::1%eth0]:9092",
	} {
		addrs, _, err := Resolve([]string{text}, nil)
		require.NoError(t, err, text)
		require.Equal(t, []string{want}, addrs, text)
	}
}

func TestOneListenerThatSuggestsTLSTurnsItOnForAll(t *testing.T) {
	for listener, want := range map[string]bool{
		"SSL": true, "SASL_SSL": true, "sasl_ssl": true, "SASL-SSL": true, "kafka+ssl": true, "TLS": true, "mTLS": true,
		"MAIN_SSL": true, "CLIENT_SECURE": true, "ADMINSECURE": true, "https": true, "kafkas": true, "INSECURE_SSL": true,
		"PLAINTEXT": false, "SASL_PLAINTEXT": false, "PLAINTEXT_HOST": false, "INTERNAL": false, "INSECURE": false, "kafka": false,
	} {
		addrs, cfg, err := Resolve([]string{"ssl.example.com," + listener + "://b,", "PLAINTEXT://c"}, nil)
		require.NoError(t, err, listener)
		require.Equal(t, []string{"ssl.example.com:9092", "b:9092", "c:9092"}, addrs)
		require.Equal(t, want, cfg.Net.TLS.Enable, listener)
	}
}

func TestAnAddressNeverWeakensOrChangesTheCallersConfig(t *testing.T) {
	given, brokers := sarama.NewConfig(), []string{"SSL://a"}
	given.Net.TLS.Config = &tls.Config{ServerName: "kafka", MinVersion: tls.VersionTLS13}
	_, cfg, err := Resolve(brokers, given)
	require.NoError(t, err)
	require.True(t, cfg.Net.TLS.Enable)
	require.Same(t, given.Net.TLS.Config, cfg.Net.TLS.Config)
	require.False(t, given.Net.TLS.Enable)
	require.Equal(t, []string{"SSL://a"}, brokers)

	given.Net.TLS.Enable = true
	_, cfg, err = Resolve([]string{"PLAINTEXT://a"}, given)
	require.NoError(t, err)
	require.True(t, cfg.Net.TLS.Enable)
}

func TestABadAddressIsExplainedAndNotShown(t *testing.T) {
	for text, want := range map[string]string{
		"SASL_SSL://ann:hunter2@kafka:9093": "user or password",
		"ann:hunter2,x@kafka":               "port",
		"ann:hunter2://x@kafka":             "user or password",
		"kafka:9092?password=hunter2":       "port",
		"kafka/hunter2":                     "not of the form",
		"kafka:0":                           "port",
		"kafka:65536":                       "port",
		"kafka:":                            "port",
		"SSL://":                            "not of the form",
		"SSL:kafka:9093":                    "not of the form",
		"SSL:/kafka:9093":                   "not of the form",
		"PLAINTEXT://SSL://kafka":           "port",
		"://kafka":                          "name of a listener",
		"a:9092 SSL://b:9093":               "name of a listener",
		"a:9092;b:9092":                     "not of the form",
		"[::1":                              "not of the form",
	} {
		_, _, err := Resolve([]string{"good", text}, nil)
		require.ErrorContains(t, err, "broker address 2: ", text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
