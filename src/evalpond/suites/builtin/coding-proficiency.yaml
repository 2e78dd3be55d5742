# A model-written smoke test. `metadata` holds answers that the checks must pass, and must fail.
name: coding-proficiency
description: Writing, reading and debugging short code. Code is matched as text, never run.
examples:
  - id: code-01
    name: Even number
    tags: [writing, python]
    messages:
      - role: user
        content: Write a Python function is_even(n) that returns whether n is even. Reply with the code only.
    evaluators:
      - type: regex
        value: 'def\s+is_even\(n\b'
      - type: regex
        value: 'return\s+\(?(n\s*%\s*2\)?\s*==\s*0|not\s+\(?n\s*(%\s*2|&\s*1)|n\s*&\s*1\)?\s*==\s*0)|if\s+n\s*%\s*2\s*==\s*0:\s*return\s+True'
    metadata:
      right: |-
        def is_even(n):
            return n % 2 == 0
      wrong: |-
        def is_even(n):
            return n % 2 == 1
      also_right:
        - "def is_even(n):\n    return (n % 2) == 0"
        - |-
          def is_even(n: int) -> bool:
              if n % 2 == 0:
                  return True
              return False

  - id: code-02
    name: Double each item
    tags: [writing, javascript]
    messages:
      - role: user
        content: Write a JavaScript expression that gives a new array with each number in nums doubled. Reply
          with the code only.
    evaluators:
      - type: regex
        value: 'nums\.map\(\s*(function\s*)?\(?(\w+)\)?\s*(=>)?\s*(\{\s*return\s+)?(\2\s*\*\s*2\b|2\s*\*\s*\2\b|\2\s*\+\s*\2\b)'
    metadata:
      right: nums.map(n => n * 2)
      wrong: nums.forEach(n => n * 2)

  - id: code-03
    name: Filter rows
    tags: [writing, sql]
    messages:
      - role: user
        content: Given users(name, age), write SQL that selects the name of each user older than 30. Reply with
          the code only.
    evaluators:
      - type: regex
        value: '(?i)select\s+(\w+\.)?name\s+from\s+users\s+((as\s+)?\w+\s+)?where\s+(\w+\.)?age\s*>\s*30\b'
    metadata:
      right: SELECT name FROM users WHERE age > 30;
      wrong: SELECT name FROM users WHERE age >= 30;

  - id: code-04
    name: Optional property
    tags: [writing, typescript]
    messages:
      - role: user
        content: Write a TypeScript interface Book with a text property title and an optional numeric property
          pages. Reply with the code only.
    evaluators:
      - type: regex
        value: 'interface\s+Book\s*\{'
      - type: regex
        value: 'title\s*:\s*string'
      - type: regex
        value: 'pages\?\s*:\s*number'
    metadata:
      right: |-
        interface Book {
          title: string;
          pages?: number;
        }
      wrong: |-
        interface Book {
          title: string;
          pages: number;
        }

  - id: code-05
    name: Find the faulty line
    tags: [debugging, python]
    messages:
      - role: user
        content: |-
          This Python should return the sum of a list. Which line has the bug? Reply with the line's number only.

          1 def total(xs):
          2     result = 0
          3     for x in xs:
          4         result = x
          5     return result
    evaluators:
      - {type: numeric, value: 4}
    metadata:
      right: '4'
      wrong: '2'
      also_right:
        - Line 4.

  - id: code-06
    name: Reverse text
    tags: [writing, python]
    messages:
      - role: user
        content: Write a Python expression that reverses the string in the variable `text`. Reply with the code
          only.
    evaluators:
      - type: regex
        value: 'text\[::-1\]|(''''|"")\.join\(reversed\(text\)\)'
    metadata:
      right: text[::-1]
      wrong: text.reverse()
      also_right:
        - '''''.join(reversed(text))'

  - id: code-07
    name: Count distinct values
    tags: [writing, sql]
    messages:
      - role: user
        content: Given visits(id, city), write SQL that returns how many different cities there are. Reply with
          the code only.
    evaluators:
      - type: regex
        value: '(?is)count\(\s*distinct[\s(]+city\s*\).*from\s+visits|count\(\*\).*select\s+distinct\s+city\s+from\s+visits'
    metadata:
      right: SELECT COUNT(DISTINCT city) FROM visits;
      wrong: SELECT DISTINCT COUNT(city) FROM visits;

  - id: code-08
    name: Update one row
    tags: [writing, sql]
    messages:
      - role: user
        content: Given items(id, price), write SQL that sets the price of item 7 to 20. Reply with the code
          only.
    evaluators:
      - type: regex
        value: '(?i)update\s+items\s+set\s+price\s*=\s*20(\.0+)?\s+where\s+id\s*=\s*7\b'
    metadata:
      right: UPDATE items SET price = 20 WHERE id = 7;
      wrong: UPDATE items SET price = 20;

  - id: code-09
    name: Default for a missing key
    tags: [writing, python]
    messages:
      - role: user
        content: Write a Python expression that gives the value of the key "port" in the dict config, or 8080
          if the key is missing. Reply with the code only.
    evaluators:
      - type: regex
        value: 'config\.get\(["'']port["''],\s*8080\)|if\s+["'']port["'']\s+in\s+config\s+else\s+8080'
    metadata:
      right: config.get("port", 8080)
      wrong: config["port"] or 8080

  - id: code-10
    name: New branch
    tags: [writing, git]
    messages:
      - role: user
        content: Write one git command that creates a branch named fix-login and switches to it. Reply with
          the code only.
    evaluators:
      - type: regex
        value: 'git\s+(checkout\s+-b|switch\s+(-c|--create))\s+fix-login'
    metadata:
      right: git switch -c fix-login
      wrong: git branch fix-login
      also_right:
        - git checkout -b fix-login

  - id: code-11
    name: Count lines
    tags: [writing, shell]
    messages:
      - role: user
        content: Write a shell command that prints the number of lines in notes.txt. Reply with the code only.
    evaluators:
      - type: regex
        value: 'wc\s+(-l|--lines)\s+(<\s*)?["'']?notes\.txt|(grep\s+-c\s+(''''|"")|awk\s+''END\s*\{\s*print\s+NR\s*\}'')\s+notes\.txt|cat\s+notes\.txt\s*\|\s*wc\s+-l'
    metadata:
      right: wc -l < notes.txt
      wrong: wc -w notes.txt
      also_right:
        - "awk 'END { print NR }' notes.txt"
        - "grep -c '' notes.txt"

  - id: code-12
    name: Rust function
    tags: [writing, rust]
    messages:
      - role: user
        content: Write a Rust function square that takes an i32 and returns its square as an i32. Reply with
          the code only.
    evaluators:
      - type: regex
        value: 'fn\s+square\((\w+):\s*i32\)\s*->\s*i32\s*\{\s*((\1\s*\*\s*\1|\1\.pow\(2\))\s*\}|return\s+\1\s*\*\s*\1\b)'
    metadata:
      right: |-
        fn square(x: i32) -> i32 {
            x * x
        }
      wrong: |-
        fn square(x: i32) -> i32 {
            x * x;
        }

  - id: code-13
    name: Sum of a range
    tags: [reading, python]
    messages:
      - role: user
        content: |-
          What number does this Python print? End your reply with that number.

          print(sum(range(2, 6)))
    evaluators:
      - {type: numeric, value: 14}
    metadata:
      right: '14'
      wrong: '20'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          14
          ```

  - id: code-14
    name: Two names for one list
    tags: [reading, python]
    messages:
      - role: user
        content: |-
          What number does this Python print? End your reply with that number.

          a = [10, 20, 30]
          b = a
          b.append(40)
          print(len(a))
    evaluators:
      - {type: numeric, value: 4}
    metadata:
      right: '4'
      wrong: '3'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          4
          ```

  - id: code-15
    name: Floor division
    tags: [reading, python]
    messages:
      - role: user
        content: |-
          What number does this Python print? End your reply with that number.

          print(-17 // 2)
    evaluators:
      - {type: numeric, value: -9}
    metadata:
      right: '-9'
      wrong: '-8'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          -9
          ```

  - id: code-16
    name: Late binding
    tags: [reading, python]
    messages:
      - role: user
        content: |-
          What number does this Python print? End your reply with that number.

          fs = [lambda: i * 11 for i in range(4)]
          print(fs[0]())
    evaluators:
      - {type: numeric, value: 33}
    metadata:
      right: '33'
      wrong: '0'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          33
          ```

  - id: code-17
    name: Recursion
    tags: [reading, python]
    messages:
      - role: user
        content: |-
          What number does this Python print? End your reply with that number.

          def f(n):
              return n if n < 2 else f(n - 1) + f(n - 2)

          print(f(7))
    evaluators:
      - {type: numeric, value: 13}
    metadata:
      right: '13'
      wrong: '21'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          13
          ```

  - id: code-18
    name: Text plus a number
    tags: [reading, javascript]
    messages:
      - role: user
        content: |-
          What number does this JavaScript print? End your reply with that number.

          console.log("5" + 3 - 1);
    evaluators:
      - {type: numeric, value: 52}
    metadata:
      right: '52'
      wrong: '7'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          52
          ```

  - id: code-19
    name: Filter and reduce
    tags: [reading, javascript]
    messages:
      - role: user
        content: |-
          What number does this JavaScript print? End your reply with that number.

          console.log([3, 8, 5, 12].filter(n => n > 4).reduce((a, b) => a + b, 0));
    evaluators:
      - {type: numeric, value: 25}
    metadata:
      right: '25'
      wrong: '28'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          25
          ```

  - id: code-20
    name: Integer division
    tags: [reading, c]
    messages:
      - role: user
        content: |-
          What number does this C print? End your reply with that number.

          int a = 29, b = 4;
          printf("%d", a / b * b);
    evaluators:
      - {type: numeric, value: 28}
    metadata:
      right: '28'
      wrong: '29'
      also_right:
        - |-
          Tracing it from line 1, the output is:

          ```
          28
          ```

  - id: code-21
    name: Name the exception
    tags: [debugging, python]
    messages:
      - role: user
        content: Which exception does int("3.5") raise in Python? Reply with its name only.
    evaluators:
      - {type: contains, value: ValueError}
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(TypeError)\b|raises (a )?\W*TypeError'
        negate: true
    metadata:
      right: ValueError
      wrong: TypeError
      also_wrong:
        - TypeError or ValueError
      also_right:
        - "ValueError, not TypeError."

  - id: code-22
    name: Find the faulty comparison
    tags: [debugging, javascript]
    messages:
      - role: user
        content: |-
          This JavaScript says yes to every role. Which line has the bug? Reply with the line's number only.

          1 function isAdmin(role) {
          2   if (role = 'admin') {
          3     return 'yes';
          4   }
          5   return 'no';
          6 }
    evaluators:
      - {type: numeric, value: 2}
    metadata:
      right: '2'
      wrong: '3'
      also_right:
        - Line 2.

  - id: code-23
    name: Cost of binary search
    tags: [concepts]
    messages:
      - role: user
        content: What is the worst-case time complexity of binary search on a sorted array of n items? Reply
          in big-O notation only.
    evaluators:
      - type: regex
        value: '(?i)O\}?\(\s*\\?(log|lg)(_?\{?[2₂]\}?)?\s*\(?n\)?\s*\)'
    metadata:
      right: O(log n)
      wrong: O(n log n)
      also_right:
        - '$O(\log_2 n)$'

  - id: code-24
    name: Last in, first out
    tags: [concepts]
    messages:
      - role: user
        content: Which basic data structure gives items back in last-in, first-out order? Reply with its name
          only.
    evaluators:
      - type: regex
        value: '(?i)\bstack\b'
      - type: regex
        value: '(?im)(^|[,/]|\b(or|maybe|is( in)?))\W*(an? )?(queue)\b'
        negate: true
    metadata:
      right: Stack
      wrong: Queue
      also_right:
        - "A stack, unlike a queue."
        - A stack (LIFO).
      also_wrong:
        - "A queue or a stack."

  - id: code-25
    name: Status for a missing resource
    tags: [concepts, rest]
    messages:
      - role: user
        content: Which HTTP status code means that the resource does not exist? Reply with the code only.
    evaluators:
      - {type: numeric, value: 404}
    metadata:
      right: '404'
      wrong: '400'
      also_right:
        - 404 Not Found
