package connect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

// passwordVariable has no flag, since every user of a machine can read a command line.
const passwordVariable = "SHUNT_SASL_PASSWORD" //nolint:gosec // a name, not a password

func (o *Options) setSASL(cfg *sarama.Config) (err error) {
	if o.user == "" {
		if o.mechanism+o.passwordFile != "" {
			return errors.New("SASL needs a user; use --sasl-user, or set SHUNT_SASL_USER")
		}
		return nil
	}
	sasl := &cfg.Net.SASL
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(o.mechanism)) {
	case "", "scramsha512":
		sasl.Mechanism, sasl.SCRAMClientGeneratorFunc = sarama.SASLTypeSCRAMSHA512, scramWith(scram.SHA512)
	case "scramsha256":
		sasl.Mechanism, sasl.SCRAMClientGeneratorFunc = sarama.SASLTypeSCRAMSHA256, scramWith(scram.SHA256)
	case "plain":
		sasl.Mechanism = sarama.SASLTypePlaintext
	default:
		return fmt.Errorf("--sasl-mechanism is %q; use scram-sha-512, scram-sha-256 or plain", o.mechanism)
	}
	sasl.Enable, sasl.User = true, o.user
	sasl.Password, err = o.password()
	return err
}

// password returns the one line of the file, or else of the variable. Spaces are part of it.
func (o *Options) password() (string, error) {
	source, text := passwordVariable, o.getenv(passwordVariable)
	if o.passwordFile != "" {
		content, err := readText(o.passwordFile)
		if err != nil {
			return "", fmt.Errorf("--sasl-password-file: %w", err)
		}
		source, text = o.passwordFile, string(content)
	}
	var lines []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		if strings.TrimSpace(line) != "" {
			lines = append(lines, line)
		}
	}
	switch len(lines) {
	case 0:
		return "", fmt.Errorf("no password for user %q in %s; set %s, or use --sasl-password-file", o.user, source, passwordVariable)
	case 1:
		return lines[0], nil
	default:
		return "", fmt.Errorf("%s has %d lines; it must hold the password alone", source, len(lines))
	}
}

func scramWith(hash scram.HashGeneratorFcn) func() sarama.SCRAMClient {
	return func() sarama.SCRAMClient { return &conversation{hash: hash} }
}

// A conversation is the client's side of one SCRAM login.
type conversation struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin leaves the password as it is. Kafka does not apply SASLprep, and its errors would quote the password.
func (c *conversation) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}
