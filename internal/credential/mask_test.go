package credential

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func random(r *rand.Rand, n int) string {
	const letters = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"
	b := []byte("Q7")
	for len(b) < n {
		b = append(b, letters[r.IntN(len(letters))])
	}
	return string(b)
}

func pem(lines ...string) string {
	return "-----BEGIN " + "PRIVATE KEY-----\n" + strings.Join(lines, "\n") + "\n-----END " + "PRIVATE KEY-----\n"
}

func TestWhatAFileKeepsSecret(t *testing.T) {
	v := random(rand.New(rand.NewPCG(1, 1)), 24)
	for _, c := range []struct{ file, text string }{
		{".env", "API_KEY=@"}, {".env", "export STRIPE='@' # live\r\nPORT=80\r\n"}, {".env", "# OLD_TOKEN=@"},
		{".env", "A=\"stray\nTOKEN=@ # note\nB=\"x\""}, {".env", "DATABASE_URL=postgres://app:@@db:5432/app"},
		{".env", "HOOK_URL=https://example.com/hooks/@"}, {".env", "FEED=https://example.com/?page=2&api_key=@"},
		{".env", "CONNECTION=Server=db;User Id=sa;Password=@;"}, {"secrets.yaml", "db:\n  password: @\n  host: db"},
		{"secrets.yml", "token: |\n  @\n"}, {"credentials.json", `{"a":[{"clientSecret":"@","project_id":"shop-123456"}]}`},
		{"credentials", "[default]\naws_secret_access_key = @"}, {".npmrc", "//example.com/:_authToken=@"},
		{".netrc", "machine example.com login me password @"}, {".pgpass", "db:5432:*:me:@\n"}, {"master.key", "@\n"},
		{"secrets/db_password.txt", "@"}, {"gcp-credentials.json", `{"token":"@"}`}, {".env", "API_KEY_STAGING=@"},
		{".env", "A=1\rTOKEN=@\rB=2\r"}, {".env", "TOKEN=${OTHER:-@}"}, {".env", "DSN=app:@@tcp(db:3306)/shop"}, {".env", "SECRET_ID=@"},
		{".env", `ACCOUNT={"type": "service_account", "client_secret": "@"}`}, {".env", "CREDENTIALS='{\n \"type\": \"user\",\n \"token\": \"@\"\n}'"},
		{".env", "HEADERS=Authorization: Bearer @"}, {".env", "OTLP_HEADERS=Authorization=Bearer @"}, {".env", "HEADERS=a=b,x-team=@"},
		{".env", "FUNCTION_URL=https://example.com/run?code=@"}, {".envrc", `declare -x TOKEN="@"`}, {".envrc", "setenv TOKEN @"},
		{".env", "PORT=80 TOKEN=@"}, {".env", "PASSWORD_ROOT=@"}, {"a.tfvars", "tokens = [\n  \"@\",\n]"},
		{".git-credentials", "https://me:@@example.com"}, {"prod.tfvars", `db_password = "@"`},
	} {
		got := Values{}
		got.AddFile(c.file, strings.Replace(c.text, "@", v, 1))
		if !Source("a/"+c.file) || !slices.Equal(slices.Collect(maps.Values(got)), []string{v}) {
			t.Errorf("%s with %q: %v", c.file, c.text, got)
		}
	}
}

// What a command gets of a file can differ from what the file shows.
func TestValuesAsProgramsReadThem(t *testing.T) {
	for _, c := range []struct{ file, text, printed string }{
		{".env", "AWS_SECRET_ACCESS_KEY=/k3j/Kq2LmZpAb81xx", "/k3j/Kq2LmZpAb81xx"}, {".env", "PASSWORD=<Kq2Lm9Zp>", "<Kq2Lm9Zp>"},
		{".env", `PASSWORD="pa\$\$w0rd"`, "pa$$w0rd"}, {".env", "DBPASS=swordfish", "swordfish"}, {".env", `MNEMONIC="able about above"`, "able about above"},
		{".env", "A_TOKEN=Aa72kkLm01xxBb83; B_TOKEN=x", "Aa72kkLm01xxBb83"}, {".env", "JWT=my-super-secret-value", "my-super-secret-value"},
		{"secrets/mailer.txt", "correct horse#battery\n", "correct horse#battery"}, {".env", "TOKEN=swordfish", "s\x00w\x00o\x00r\x00d\x00f\x00i\x00s\x00h"},
	} {
		v := Values{}
		v.AddFile(c.file, c.text)
		if got := NewMasker(v).Mask(c.printed); got != FirstMask(got) {
			t.Errorf("%s gives %q", c.text, got)
		}
	}
}

func TestRandomValuesAreSecretUnderAnyName(t *testing.T) {
	const lower, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	r, upper := rand.New(rand.NewPCG(3, 3)), strings.ToUpper(lower)
	for _, alphabet := range []string{digits + "abcdef", upper + "234567", lower + digits, lower + upper, lower + upper + digits + "+/", lower + upper + digits + "!#$%^&*"} {
		var missed []string
		for range 500 {
			value := make([]byte, 32)
			for i := range value {
				value[i] = alphabet[r.IntN(len(alphabet))]
			}
			if !opaque(string(value)) {
				missed = append(missed, string(value))
			}
		}
		if len(missed) > 1 {
			t.Errorf("missed %q", missed)
		}
	}
}

func TestOrdinaryFilesAreNoSources(t *testing.T) {
	for _, file := range []string{".env.example", "example.env", "secrets.example.yaml", "src/locales/en/auth.json", "i18n/secrets.json", ".github/workflows/secrets.yml", "id_rsa.pub"} {
		if Source(file) {
			t.Error(file)
		}
	}
}

func TestOrdinarySettingsAreNoSecrets(t *testing.T) {
	got := Values{}
	got.AddFile(".envrc", "use flake\ndotenv_if_exists\nexport TOOLS=$PWD/bin/Tools2\n")
	got.AddFile(".npmrc", "public-hoist-pattern[]=*eslint*\n")
	got.AddFile("secret.yaml", "kind: ClusterSecretStore\nnamespace: production-east-1\napp: shop-backend-api\nkey: settings\n")
	got.AddFile("/home/me/bookshop/.env", `PORT=80
MYSQL_PASSWORD=bookshop
MYSQL_URL=mysql://root:bookshop@db/main
EMAIL_BACKEND=django.core.mail.backends.console.EmailBackend
FLASK_APP=app:create_app()
STORAGE=FileSystemStorage
LLM=Llama-3.1-8B-Instruct
VM=Standard_D2s_v3
CONTAINER=shop_backend_service
ZONE_OF_TIME=America/Los_Angeles
START=2024-01-01T00:00:00Z
ALLOWED=localhost,127.0.0.1,[::1]
CACHE_KEY=products
PARTITION_KEY=user_id
SESSION_COOKIE=sessionid
BASIC_AUTH=enabled
API_KEY=your_api_key_here
OPENAI_API_KEY=sk-...
PASSWORD_HEADER=X-Shop-Password
TOKEN_FILE=/run/secrets/token
DEPLOY_KEY=/run/secrets/deploy
NODE_ENV=production
DEBUG=true
AWS_REGION=eu-central-1
API=https://api.example.com/v1
REDIS=cache-1:6379
TOKEN_TTL=3600
MAX_TOKENS=100000
SSH_KEY=~/.ssh/id_ed25519
GOFLAGS=-mod=mod
LC_ALL=en_US.UTF-8
POSTGRES_USER=webshop
POSTGRES_PASSWORD=webshop
DATABASE_URL=postgres://postgres:postgres@localhost/app
SESSION_SECRET=${OTHER}
AUTH=off
AUTH_STRATEGY=session
EMPTY_KEY=
`)
	if len(got) > 0 {
		t.Error(got)
	}
}

func TestWhatIsPassedByHand(t *testing.T) {
	secret := Values{"A": "a made-up phrase", "B": "MadeUpLongerPhrase", "CLIENT_ID": "k8Jq2mZx7Lw4"}
	env := []string{"PORT=80", "AWS_REGION=eu-central-1", "PYTHON=python3", "CFLAGS=-O2 -Wall -Wextra", "DATA=/srv/shop/data/Main"}
	for name, value := range secret {
		env = append(env, name+"="+value)
	}
	if got := FromEnv(env); !maps.Equal(got, secret) {
		t.Error(got)
	}
}

func TestMask(t *testing.T) {
	m := NewMasker(Values{"PW": "a b&c\"d/e+f", "DB_PASS": "postgres", "PIN": "4711", "WORD": "hunter2"})
	for text, want := range map[string]string{
		`x a b&c"d/e+f.`:                                    "x [masked:PW].",
		url.QueryEscape(`a b&c"d/e+f`):                      "[masked:PW:url]",
		"DB_PASS=postgres, run postgres":                    "DB_PASS=[masked:DB_PASS], run postgres",
		`{"PIN": "4711"} line 4711`:                         `{"PIN": "[masked:PIN]"} line 4711`,
		"hunter22 \x1b[1mhunter2":                           "hunter22 \x1b[1m[masked:WORD]",
		"amqp://me:" + "tiger99@host":                       "amqp://me:[masked:password:me]@host",
		"amqp://me:${PASSWORD}@host":                        "",
		"sk-folding-cube-animation-delay-2":                 "",
		"[masked:hunter2]":                                  "",
		`a = "BEGIN PRIVATE KEY-----"; footer = "-----END"`: "",
	} {
		if got := m.Mask(text); got != want && (want != "" || got != text) {
			t.Errorf("%q became %q", text, got)
		}
	}
	if got := m.Mask(base64.StdEncoding.EncodeToString([]byte(`me:a b&c"d/e+f`))); !strings.Contains(got, "[masked:PW:base64") {
		t.Error(got)
	}
}

// Whatever the pieces that a text comes in, no secret is left, and the masks lead back to the text.
func TestStreamsAndRoundTrips(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		var hidden []string
		part := func(n int) string { hidden = append(hidden, random(r, n)); return hidden[len(hidden)-1] }
		m := NewMasker(Values{"A": part(12) + " " + part(8), "PIN": part(5)})
		pieces := []string{
			hidden[0] + " " + hidden[1], "PIN=" + hidden[2], "gh" + "p_" + part(36), "AK" + "IA" + part(16), "s" + "k-ant-" + part(40),
			"ey" + "J" + part(12) + ".ey" + "J" + part(30) + "." + part(20), "x://u:" + part(9) + "@h", pem(part(64), part(64), part(12)), "plain é words",
		}
		r.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
		text := strings.Join(pieces, []string{" ", "\n", `", "`}[r.IntN(3)])
		want := m.Mask(text)
		for _, secret := range hidden {
			if strings.Contains(want, secret) {
				t.Fatalf("%s is left in %s", secret, want)
			}
		}
		if back, err := m.Restore(want, text); back != text || m.Mask(want) != want || strings.Count(want, "\n") != strings.Count(text, "\n") {
			t.Fatalf("%s came back as %s: %v", text, back, err)
		}
		var polled strings.Builder
		out := m.Output(1 << 20)
		for rest := text; rest != ""; {
			n := min(1+r.IntN(30), len(rest))
			_, _ = io.WriteString(out, rest[:n])
			rest = rest[n:]
			piece, _ := out.Take(rest != "")
			polled.WriteString(piece)
		}
		if polled.String() != want {
			t.Fatalf("polled %s\nwant %s", &polled, want)
		}
		pad := strings.Repeat(" ", chunkSize-r.IntN(len(text)))
		if read, err := io.ReadAll(m.Reader(iotest.HalfReader(strings.NewReader(pad + text)))); string(read) != pad+want {
			t.Fatalf("read %s: %v", read[len(pad):], err)
		}
		data, _ := json.Marshal([]string{text})
		var decoded []string
		if err := json.Unmarshal(m.MaskJSON(data), &decoded); err != nil || decoded[0] != want {
			t.Fatalf("as JSON %v: %v", decoded, err)
		}
	}
}

func TestBinaryDataIsNeverChanged(t *testing.T) {
	m := NewMasker(Values{"A": "made-up-value"})
	if _, err := io.ReadAll(m.Reader(strings.NewReader("\x00made-up-value"))); !errors.Is(err, ErrBinary) {
		t.Error(err)
	}
}

func FuzzFileAndMask(f *testing.F) {
	f.Add("TOKEN=\"a\\nb c d e f\"\nU=x://a:bcdefgh@i\nk: |\n  " + pem(strings.Repeat("A", 64)))
	f.Add("PRIVATE KEY-----END")
	f.Add(`{"key":["abcdefgh"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		v := Values{}
		v.AddFile(".env", text)
		m := NewMasker(v)
		out := m.Output(1 << 20)
		_, _ = io.WriteString(out, text)
		out.Take(true)
		if back, err := m.Restore(m.Mask(text), text); err == nil && back != text && !strings.Contains(text, maskStart) {
			t.Errorf("%q came back as %q", text, back)
		}
	})
}

func BenchmarkMask(b *testing.B) {
	m := NewMasker(Values{"A": "made-up-value"})
	text := strings.Repeat("ok  \texample.com/shop/internal/cart\t0.012s see https://example.com/docs for the task-list\n", 1000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		m.Mask(text)
	}
}
