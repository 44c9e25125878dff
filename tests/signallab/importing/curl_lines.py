"""Seeded curl lines, drawn from what manuals, browsers and scripts have."""

import json
import random
import shlex

FILES = {
    "body.json": b'{\n  "name": "Zo\xc3\xab",\n  "n": 1\n}\n',
    "note.txt": b"one two\r\nthree & four\n",
    "photo.png": bytes(range(256)),
    "my file.csv": b"a,b\n1,2\n",
    "headers.txt": b"X-One: 1\nX-Two: two words\n",
    "id.txt": b"4711\n",
}
#: The variables that the lines read, and do not set.
OUTSIDE = {"ORG": "acme-7", "API_TOKEN": "tok_9fK2.x", "CREDS": "ann:pw1"}

_TEXTS = (
    *("tea", "two words", "Zoë ☕", "a&b=c", "50%", "a+b", "it's", 'say "hi"', "{{name}}", "$5"),
    *("C:\\dir\\", "a;b", "#1", "", "x=y", "a,b", "<b>", "%41", "@home", "back`tick", "!*()~"),
)
_PATHS = (
    *("items", "items/7", "items/", "a%20b", "café", "v1/../v2/x", "a//b", "x;v=1", "a:b@c", "~u"),
    *("items/[1-3]", "p[08-10]", "{tea,coffee}/[a-b]", "n[0-10:5]", "to301", "to302", "to303"),
    *("to307", "to302", "{id}", "file.json#top", "a\\[0\\]"),
)
_QUERIES = (
    *(
        "",
        "",
        "",
        "?",
        "?a=1&b=2",
        "?q=a+b%26c",
        "?flag",
        "?a=&=b",
        "?ids[]=1&ids[]=2",
        "?t=a:b,c/d",
    ),
    *("?api_key=k3y9", "?page=[1-2]", "?q=it's", "?r=http://x.test/?y=1", "?f=a|b", "?q=é"),
)
_HEADERS = (
    *("Accept: application/json", "Accept:", "accept: */*", "User-Agent:", "User-Agent: app/1 (x)"),
    *("X-Empty;", "X-None:", "X-Tight:1", "X-Twice: 1", "X-Twice: 2", "X-Url: http://a.test/b?c"),
    *("Authorization: Bearer abc.def", "authorization: bearer abc", "Authorization: Token t0k3n"),
    *(
        "Authorization: Basic YW5uOnB3",
        "X-Api-Key: k3y",
        "Cookie: a=1; sid=s3ss",
        "Host: shop.test",
    ),
    *("Content-Type: application/json", "Content-Type:", "content-type: text/xml; charset=utf-8"),
    *('If-None-Match: W/"x"', "X-Name: Zoë", "Connection: close", "X-T: {{x}}", "@headers.txt"),
    *('sec-ch-ua: "A";v="1", "B";v="2"', "Origin: http://HOST", "Expect:", "TE: trailers"),
)
_OPTIONS = (
    *("-s", "-sS", "-v", "-i", "-L", "-L", "--location", "-fsSL", "-k", "--compressed", "-g"),
    *("-o /dev/null", "-w '%{http_code}\\n'", "-m 5", "--http1.1", "-A agent/2", "-A ''", "-r 0-9"),
    *(
        "-e http://from.test/",
        "-u ann:pw",
        "-u 'ann:p:w é'",
        "--user k3y:",
        "-b a=1",
        "-b 'b=2; c=3'",
    ),
    *("--oauth2-bearer t0k", '-u "$CREDS"', '-H "X-Org: $ORG"', "--url-query 'u=a b'"),
    *(
        '-H "Authorization: Bearer ${API_TOKEN}"',
        '-H "X-Id: $(cat id.txt)"',
        "-H X-Id:`cat id.txt`",
    ),
    *('-H "X-Mode: ${MODE:-fast lane}"', '-H "Authorization: Basic $(echo -n a:b | base64)"'),
)
_PARTS = (
    *(
        "f=@photo.png",
        "f=@body.json",
        "f=@note.txt;type=text/x-note",
        "f=@photo.png;filename=a.txt",
    ),
    *("t=<note.txt", 'f=@"my file.csv"', 'm={"a":1};type=application/json', 'q="a;b"', "e="),
    *("t=<body.json;type=application/json; charset=utf-8", "v=x;filename=v.bin", "password=pw 1"),
)
_SCRIPTS = (
    "ID=7\ncurl URL/items/$ID",
    'BASE=URL; export N="a b"; curl "$BASE/x" -d "n=$N" --data-urlencode "m=$N"',
    'OPTS="-s -H X-A:1"\ncurl $OPTS URL/o',
    'TOKEN=s3cr3t-v4lue\ncurl -H "Authorization: Bearer $TOKEN" "URL/k/${TOKEN}/x"',
    'for i in 1 2 3; do curl "URL/i/$i"; done',
    "for i in {01..03}\ndo\n  for k in a b; do curl URL/$k -d i=$i; done\ndone",
    "for i in $(seq 2); do curl URL/$i && curl URL/{a,b}; done",
    'T=$(curl -s URL/login | jq -r .token)\ncurl URL/me -H "Authorization: Bearer $T"',
    'R=$(curl -s URL/a)\nID=$(echo "$R" | jq .id)\ncurl -X DELETE "URL/a/$ID"',
    """N=$(curl -s URL/a | jq '.user.name'); curl URL/b --json "{\\"n\\": $N}\"""",
    "curl -c jar URL/login\ncurl -b jar URL/me",
    "curl URL/login\ncurl URL/me",
    "cat > new.json <<'EOF'\n{\"a\": \"$b\"}\nEOF\ncurl URL/w --data-binary @new.json -H 'X: 1'",
    'curl URL/p --data-urlencode "org=$ORG" -d "o=$ORG"',
    "curl URL/a || echo failed\ncurl URL/b > /dev/null 2>&1 # the second",
    "curl http://localhost:PORT/CASE/r --resolve localhost:PORT:127.0.0.1",
    "curl http://localhost:PORT/CASE/r --connect-to ::HOST",
    "curl -x HOST URL/p -U 'ann:p@w' -H 'Proxy-Connection: Keep-Alive'",
    "curl -T note.txt URL/a -T photo.png URL/b/",
    "curl http://ann:p%40w@HOST/CASE/u",
)


def curl_line(seed, host):
    """Its requests go to paths below `/c{seed}/`."""
    draw = random.Random(seed)
    if draw.random() < 0.2:
        line = draw.choice(_SCRIPTS)
    else:
        words, before, after = _transfer(draw)
        if draw.random() < 0.1 and not (before or after):
            words += ["--next", *_transfer(draw, has_stdin=False)[0]]
        line = before + draw.choice([" ", " \\\n  "]).join(["curl", *words]) + after
    line = line.replace("URL", "http://HOST/CASE").replace("CASE", f"c{seed}")
    return line.replace("HOST", host).replace("PORT", host.partition(":")[2])


def _transfer(draw, has_stdin=True):
    url = (
        draw.choice(["URL", "URL", "HOST/CASE"]) + "/" + draw.choice(_PATHS) + draw.choice(_QUERIES)
    )
    words = [draw.choice(["", "", "--url "]) + _quoted(draw, url)]
    words += draw.sample(_OPTIONS, draw.randrange(4))
    for header in draw.sample(_HEADERS, draw.randrange(4)):
        words.append(draw.choice(["-H ", "--header ", "-H"]) + _quoted(draw, header))
    body, before, after = _body(draw, has_stdin)
    if draw.random() < 0.4 and body != ["-I"]:
        method = draw.choice(["POST", "POST", "PUT", "PATCH", "DELETE", "GET"])
        words.append(draw.choice(["-X ", "-X", "--request "]) + method)
    words += body
    draw.shuffle(words)
    return words, before, after


def _body(draw, has_stdin):
    """Its options, and what stands before and after the command."""
    text = draw.choice(_TEXTS)
    value = {"name": text, "n": draw.choice([1, 1.5, None, [1, {"a": {}}]])}
    value |= draw.choice([{}, {"password": "pw" + text}])
    layout = draw.choice([{}, {"indent": 2}, {"separators": (",", ":")}])
    document = json.dumps(value, ensure_ascii=draw.random() < 0.3, **layout)
    data = draw.choice(["-d", "--data", "--data-raw", "--data-binary", "--json"])
    some = range(draw.randint(1, 3))
    match draw.randrange(12 if has_stdin else 9):
        case 0 | 1:
            return [f"{data} {_quoted(draw, document)}"], "", ""
        case 2:
            forms = ("a=1&b=2", f"q={text}", "password=p%40ss", "<a>1</a>", "", "[1, 2]")
            return [f"-d {_quoted(draw, draw.choice(forms))}" for _ in some], "", ""
        case 3:
            fields = (f"q={text}", f"={text}", "n@note.txt", "two words", "password=p@ss w")
            options = [f"--data-urlencode {_quoted(draw, draw.choice(fields))}" for _ in some]
            return [*options, draw.choice(["-G", "--get", "-s"])], "", ""
        case 4:
            parts = [f"-F {_quoted(draw, draw.choice(_PARTS))}" for _ in some]
            return [*parts, f"--form-string {_quoted(draw, f's={text}')}"], "", ""
        case 5:
            given = ["@body.json", "@note.txt", '"$(cat body.json)"', '"$(<note.txt)"']
            return (
                [draw.choice([f"{data} {draw.choice(given)}", "--data-binary @photo.png"])],
                "",
                "",
            )
        case 6:
            return [draw.choice(["-T note.txt", "-T 'my file.csv'", "-I"])], "", ""
        case 9:
            marker, more = draw.choice([("'EOF'", "$x"), ("EOF", '$ORG \\$x \\"')])
            content = document if "'" in marker else '{"a": 1}'
            return [f"{data} @-"], "", f" <<{marker}\n{content}\n{more}\nEOF"
        case 10:
            program = draw.choice(
                [f"echo {shlex.quote(document)}", "cat note.txt", "printf 'a\\nb'"]
            )
            return [f"{data} @-"], f"{program} | ", ""
        case 11:
            return [f"{data} @-"], "", draw.choice([" < body.json", f" <<< {shlex.quote(text)}"])
    return [], "", ""


def _quoted(draw, text):
    match draw.randrange(4):
        case 0:
            return '"' + "".join(f"\\{each}" if each in '"\\$`' else each for each in text) + '"'
        case 1:  # As Chrome writes it.
            return "$'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    return shlex.quote(text)
