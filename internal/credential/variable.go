package credential

import (
	"context"
	"slices"
	"strings"
)

// Variables are the environment that a command is given, by name.
type Variables map[string]Source

// Sources lists the server's own variables and the files that v is read from.
func (v Variables) Sources() (env, files []string) {
	for _, source := range v {
		switch source.from {
		case fromEnv:
			env = append(env, source.name)
		case fromFile:
			files = append(files, source.name)
		case fromExec:
			files = append(files, source.commandFiles()...)
		}
	}
	return env, files
}

// Name is what a record calls the secrets in v, or "" if it has none.
func (v Variables) Name() string {
	var names []string
	for _, source := range v {
		if !source.literal() {
			names = append(names, source.label)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

// Environ returns, in the form of os.Environ, those of the server's variables
// that inherit names, and then v. The Masker hides each value that is no literal.
func (r *Resolver) Environ(ctx context.Context, inherit []string, v Variables) ([]string, *Masker, error) {
	environ := []string{}
	secrets := []string{}
	for _, name := range inherit {
		if value, ok := r.env[envKey(name)]; ok {
			environ = append(environ, name+"="+value)
		}
	}
	for name, source := range v {
		value, err := r.read(ctx, source)
		if err != nil {
			return nil, nil, err
		}
		environ = append(environ, name+"="+value)
		if !source.literal() {
			secrets = append(secrets, value)
		}
	}
	return environ, NewMasker(secrets...), nil
}
