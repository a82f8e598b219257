//go:build unix

package workspace_test

import "testing"

func TestWhatIsMeantForATerminalIsLeftOut(t *testing.T) {
	key := madeUp()
	r := open(t, files{"mac": "one\rtwo\rthree\r", "dos": "one\r\ntwo\r\n", ".env": "API_KEY=" + key + "\n"})
	r.sh(`printf '\033[31mFAIL\033[0m\n10%%\r\033[K100%%\n'`).ok("overwrote are left out: 1.").says("FAIL\n100%\n")
	r.sh("cat dos").without("left out").says("one\ntwo\n")
	r.sh("cat mac").without("left out").says("one\ntwo\nthree\n")
	r.sh("cat mac; echo end").ok("left out: 3.", `tr '\r' '\n'`).says("end\n")
	r.sh("grep --color=always Z9 .env").says("API_KEY=[masked:API_KEY]\n")

	text := r.call("shell", args{"background": true, "command": `printf 'one \033[3'; touch half; until [ -e go ]; do sleep 0.01; done; printf '1mtwo\n'`}).Text
	r.sh("until [ -e half ]; do sleep 0.01; done").ok()
	text += r.call("job", args{"id": 1}).Text
	r.sh("touch go").ok()
	if text += r.call("job", args{"id": 1, "wait_sec": 60}).ok().Text; text != "one two\n" {
		t.Errorf("the polls add up to %q", text)
	}
}
