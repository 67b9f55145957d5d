package connect_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/IBM/sarama"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/cmd/shunt/internal/connect"
)

func resolve(t *testing.T, env map[string]string, args ...string) ([]string, *sarama.Config, error) {
	t.Helper()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	options := connect.New(flags, func(name string) string { return env[name] })
	require.NoError(t, flags.Parse(args))
	return options.Resolve()
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestFlagsWinOverTheEnvironment(t *testing.T) {
	t.Parallel()
	env := map[string]string{
		"SHUNT_BROKERS": "a, SASL_SSL://b:9093,::1,", "SHUNT_TLS": "true",
		"SHUNT_SASL_USER": "ann", "SHUNT_SASL_PASSWORD": "secret", "SHUNT_SASL_MECHANISM": "SCRAM_SHA_256",
	}
	brokers, cfg, err := resolve(t, env)
	require.NoError(t, err)
	require.Equal(t, []string{"a:9092", "b:9093", "[::1]:9092"}, brokers)
	require.True(t, cfg.Net.TLS.Enable)
	require.EqualValues(t, sarama.SASLTypeSCRAMSHA256, cfg.Net.SASL.Mechanism)
	require.Equal(t, "secret", cfg.Net.SASL.Password)

	brokers, cfg, err = resolve(t, env, "--brokers", "c:1", "--tls=false", "--sasl-mechanism", "Plain", "--sasl-password-file", file(t, "other"))
	require.NoError(t, err)
	require.Equal(t, []string{"c:1"}, brokers)
	require.False(t, cfg.Net.TLS.Enable)
	require.EqualValues(t, sarama.SASLTypePlaintext, cfg.Net.SASL.Mechanism)
	require.Equal(t, "other", cfg.Net.SASL.Password)
}

func TestPasswordFileMayComeFromAnyEditor(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"p ä", "p ä \n", "p ä\r\n", "\np ä\n \n", "\uFEFFp ä\r\n", "\xff\xfep\x00 \x00\xe4\x00\r\x00\n\x00"} {
		_, cfg, err := resolve(t, nil, "-b", "a", "--sasl-user", "ann", "--sasl-password-file", file(t, content))
		require.NoError(t, err)
		require.Equal(t, "p ä", cfg.Net.SASL.Password, "from %q", content)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"SHUNT_BROKERS":            {"-b", " "},
		"SHUNT_SASL_PASSWORD":      {"--sasl-user", "ann"},
		"SASL needs a user":        {"--sasl-mechanism", "plain"},
		`is "gssapi"`:              {"--sasl-user", "ann", "--sasl-mechanism", "gssapi"},
		"has several lines":        {"--sasl-user", "ann", "--sasl-password-file", file(t, "a\nb\n")},
		"holds no PEM certificate": {"--tls-ca", file(t, "text")},
		"no such file":             {"--tls-cert", filepath.Join(t.TempDir(), "absent")},
		"needs --tls-cert":         {"--tls-key", file(t, "text")},
	} {
		_, _, err := resolve(t, map[string]string{"SHUNT_BROKERS": "a"}, args...)
		require.ErrorContains(t, err, want)
	}
	_, _, err := resolve(t, map[string]string{"SHUNT_BROKERS": "a", "SHUNT_TLS": "maybe"})
	require.ErrorContains(t, err, `SHUNT_TLS is "maybe"`)
}
