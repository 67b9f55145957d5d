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

// password returns the file's text without the white space around it, or else the variable's value.
func (o *Options) password() (string, error) {
	source, password := passwordVariable, strings.TrimRight(o.getenv(passwordVariable), "\r\n")
	if o.passwordFile != "" {
		content, err := readText(o.passwordFile)
		if err != nil {
			return "", fmt.Errorf("--sasl-password-file: %w", err)
		}
		source, password = o.passwordFile, strings.TrimSpace(string(content))
	}
	switch {
	case password == "":
		return "", fmt.Errorf("no password for user %q in %s; set %s, or use --sasl-password-file", o.user, source, passwordVariable)
	case strings.ContainsAny(password, "\r\n"):
		return "", fmt.Errorf("%s has several lines; it must hold the password alone", source)
	}
	return password, nil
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
