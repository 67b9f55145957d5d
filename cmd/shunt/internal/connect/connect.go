// Package connect turns the command's flags and environment into the settings of a Kafka client.
package connect

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/IBM/sarama"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/shunt/shunt/internal/cluster"
)

// Options say where the brokers are and how to log in.
type Options struct {
	flags  *pflag.FlagSet
	getenv func(string) string

	brokers                       []string
	tls                           bool
	ca, cert, key                 string
	user, mechanism, passwordFile string
}

// New adds the connection's flags to flags. One that is not given takes the value of its
// environment variable: SHUNT_TLS_CA for --tls-ca.
func New(flags *pflag.FlagSet, getenv func(string) string) *Options {
	o := &Options{flags: pflag.NewFlagSet("connection", pflag.ContinueOnError), getenv: getenv}
	// A string slice would be parsed as CSV, whose errors quote the value and any password in it.
	o.flags.StringArrayVarP(&o.brokers, "brokers", "b", nil, "brokers, as `host:port`, with commas between")
	o.flags.BoolVar(&o.tls, "tls", false, "use TLS; the other --tls flags imply it, as does an SSL:// or SASL_SSL:// broker")
	o.flags.StringVar(&o.ca, "tls-ca", "", "PEM `file` of the CAs to trust (default: the system's)")
	o.flags.StringVar(&o.cert, "tls-cert", "", "PEM `file` of the client's certificate, for mutual TLS")
	o.flags.StringVar(&o.key, "tls-key", "", "PEM `file` of its key (default: the --tls-cert file)")
	o.flags.StringVar(&o.user, "sasl-user", "", "log in with SASL as this `user`")
	o.flags.StringVar(&o.mechanism, "sasl-mechanism", "", "its `name`: scram-sha-512 (the default), scram-sha-256 or plain")
	o.flags.StringVar(&o.passwordFile, "sasl-password-file", "", "`file` with the password (default: $"+passwordVariable+")")
	flags.AddFlagSet(o.flags)
	return o
}

// Resolve returns the brokers and a config that reads committed records and creates no topic.
func (o *Options) Resolve() ([]string, *sarama.Config, error) {
	if err := o.readEnvironment(); err != nil {
		return nil, nil, err
	}
	brokers, cfg, err := cluster.Resolve(o.brokers, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; use --brokers host:port, or set SHUNT_BROKERS", err)
	}
	cfg.ClientID = "shunt-command"
	cfg.Metadata.AllowAutoTopicCreation = false
	return brokers, cfg, errors.Join(o.setTLS(cfg), o.setSASL(cfg))
}

func (o *Options) readEnvironment() (err error) {
	o.flags.VisitAll(func(flag *pflag.Flag) {
		name := "SHUNT_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := strings.TrimSpace(o.getenv(name)); value != "" && !flag.Changed {
			if invalid := flag.Value.Set(value); invalid != nil {
				err = fmt.Errorf("%s is %q, which is not a valid %s", name, value, flag.Value.Type())
			}
		}
	})
	return err
}

func (o *Options) setTLS(cfg *sarama.Config) error {
	if !o.tls && o.ca+o.cert+o.key == "" {
		return nil
	}
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	cfg.Net.TLS.Enable, cfg.Net.TLS.Config = true, settings
	if o.ca != "" {
		pem, err := readText(o.ca)
		if err != nil {
			return fmt.Errorf("--tls-ca: %w", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--tls-ca: %s holds no PEM certificate", o.ca)
		}
	}
	if o.cert+o.key == "" {
		return nil
	}
	identity, err := o.identity()
	settings.Certificates = []tls.Certificate{identity}
	return err
}

func (o *Options) identity() (identity tls.Certificate, err error) {
	if o.cert == "" {
		return identity, errors.New("--tls-key needs --tls-cert")
	}
	cert, err := readText(o.cert)
	key := cert
	if err == nil && o.key != "" {
		key, err = readText(o.key)
	}
	if err == nil {
		identity, err = tls.X509KeyPair(cert, key)
	}
	if err != nil {
		return identity, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return identity, nil
}

// readText returns a file as UTF-8, whichever byte order mark an editor gave it.
func readText(path string) ([]byte, error) {
	raw, err := os.ReadFile(path) //nolint:gosec // the user names the file
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}
