# A model-written smoke test. `metadata` holds answers that the checks must pass, and must fail.
name: codex-comparison
description: Short coding tasks for comparing two models head to head. Code is matched as text, never run.
examples:
  - id: codex-01
    name: Loop to comprehension
    tags: [refactoring, python]
    messages:
      - role: user
        content: |-
          Rewrite this Python as one list comprehension. Reply with the code only.

          loud = []
          for w in words:
              if len(w) > 3:
                  loud.append(w.upper())
    evaluators:
      - type: regex
        value: '\[\s*(\w+)\.upper\(\)\s+for\s+\1\s+in\s+words\s+if\s+len\(\1\)\s*(>\s*3|>=\s*4)\s*\]'
    metadata:
      right: loud = [w.upper() for w in words if len(w) > 3]
      wrong: loud = [w.upper() for w in words]

  - id: codex-02
    name: Promises to await
    tags: [refactoring, javascript]
    messages:
      - role: user
        content: |-
          Rewrite this JavaScript with async and await. Reply with the code only.

          function load(url) {
            return fetch(url).then(r => r.json());
          }
    evaluators:
      - type: regex
        value: '\basync\s+(function\s+load|\(?url)'
      - type: regex
        value: 'await\s+fetch\(url\)'
      - type: regex
        value: '(await|return)\s+\(?\w+\.json\(\)|\(await fetch\(url\)\)\.json\(\)'
    metadata:
      right: |-
        async function load(url) {
          const reply = await fetch(url);
          return await reply.json();
        }
      wrong: |-
        async function load(url) {
          const reply = fetch(url);
          return reply.json();
        }
      also_right:
        - "const load = async (url) => (await fetch(url)).json();"

  - id: codex-03
    name: Close the file
    tags: [refactoring, python]
    messages:
      - role: user
        content: |-
          Rewrite this Python so that a context manager closes the file. Reply with the code only.

          f = open(path)
          text = f.read()
          f.close()
    evaluators:
      - type: regex
        value: 'with\s+open\(path\b[^\n]*\)\s+as\s+(\w+):\s+[^\n]*\1\.read\(\)'
    metadata:
      right: |-
        with open(path) as f:
            text = f.read()
      wrong: |-
        with open(path):
            text = f.read()

  - id: codex-04
    name: Concatenation to f-string
    tags: [refactoring, python]
    messages:
      - role: user
        content: |-
          Rewrite this Python with an f-string. Reply with the code only.

          line = name + " has " + str(count) + " items"
    evaluators:
      - type: regex
        value: 'f["'']\{name\} has \{(count|str\(count\))\} items["'']'
    metadata:
      right: line = f"{name} has {count} items"
      wrong: line = "{name} has {count} items"

  - id: codex-05
    name: Optional chaining
    tags: [refactoring, javascript]
    messages:
      - role: user
        content: |-
          Shorten this JavaScript with optional chaining. Reply with the code only.

          const city = user && user.address && user.address.city;
    evaluators:
      - type: regex
        value: 'user\?\.address\?\.city'
    metadata:
      right: const city = user?.address?.city;
      wrong: const city = user?.address.city;

  - id: codex-06
    name: Test a return value
    tags: [testing, python]
    messages:
      - role: user
        content: Write a pytest test that checks that add(2, 3) returns 5. Reply with the code only.
    evaluators:
      - {type: regex, value: 'add\(2,\s*3\).*==|=\s*add\(2,\s*3\)'}
      - type: regex
        value: 'def\s+test\w*\('
      - type: regex
        value: '(?s)assert\s+add\(2,\s*3\)\s*==\s*5\b|(\w+)\s*=\s*add\(2,\s*3\).*assert\s+\1\s*==\s*5\b|(\w+) = 5\b.*assert\s.*==\s*\2\b'
    metadata:
      right: |-
        def test_add():
            assert add(2, 3) == 5
      wrong: |-
        def test_add():
            add(2, 3) == 5
      also_right:
        - "def test_add():\n    expected = 5\n    assert add(2, 3) == expected"
        - |-
          def test_add():
              result = add(2, 3)
              assert result == 5

  - id: codex-07
    name: Test an exception
    tags: [testing, python]
    messages:
      - role: user
        content: Write a pytest test that checks that divide(1, 0) raises ZeroDivisionError. Reply with the
          code only.
    evaluators:
      - type: regex
        value: 'def\s+test\w*\('
      - type: regex
        value: 'with\s+(pytest\.)?raises\(ZeroDivisionError\b[^\n]*:\s+(\w+ = )?divide\(1,\s*0\)'
    metadata:
      right: |-
        def test_divide_by_zero():
            with pytest.raises(ZeroDivisionError):
                divide(1, 0)
      wrong: |-
        def test_divide_by_zero():
            assert divide(1, 0) == ZeroDivisionError

  - id: codex-08
    name: Compare arrays in Jest
    tags: [testing, javascript]
    messages:
      - role: user
        content: Write a Jest test that checks that unique([1, 1, 2]) returns the array [1, 2]. Reply with the
          code only.
    evaluators:
      - type: regex
        value: '\b(test|it)\('
      - type: regex
        value: 'unique\((\[1,\s*1,\s*2\]|\w+)\)'
      - type: regex
        value: '(?s)expect\(.+\)\.to(Strict)?Equal\((\[1,\s*2\]|[a-z]\w*)\)'
    metadata:
      right: |-
        test('drops repeats', () => {
          expect(unique([1, 1, 2])).toEqual([1, 2]);
        });
      wrong: |-
        test('drops repeats', () => {
          expect(unique([1, 1, 2])).toBe([1, 2]);
        });

  - id: codex-09
    name: Off by one
    tags: [debugging, javascript]
    messages:
      - role: user
        content: |-
          This JavaScript gives NaN. Fix the loop's condition. Reply with the code only.

          let total = 0;
          for (let i = 0; i <= prices.length; i++) total += prices[i];
    evaluators:
      - type: regex
        value: '(\A|```\w*|\n\n|total = 0;?)\s*(//[^\n]*\s*)*for\s*\(let i = 0;\s*i\s*(<\s*prices\.length|<=\s*prices\.length\s*-\s*1)\s*;[^\n]*\s*total
          \+= prices\[i\]'
    metadata:
      right: |-
        let total = 0;
        for (let i = 0; i < prices.length; i++) total += prices[i];
      wrong: for (let i = 1; i <= prices.length; i++) total += prices[i];
      also_right:
        - |-
          for (let i = 0; i < prices.length; i++) {
            total += prices[i];
          }
      also_wrong:
        - |-
          let total = prices.splice(1);
          for (let i = 0; i < prices.length; i++) total += prices[i];

  - id: codex-10
    name: Shared default list
    tags: [debugging, python]
    messages:
      - role: user
        content: |-
          Calls to this Python function share one list by mistake. Fix it. Reply with the code only.

          def push(item, items=[]):
              items.append(item)
              return items
    evaluators:
      - type: regex
        value: 'def\s+push\(item[^\n]*items[^=\n]*=\s*None\)'
      - type: regex
        value: 'items\s+is\s+(not\s+)?None|items\s+or\s+\[\]|not\s+items'
    metadata:
      right: |-
        def push(item, items=None):
            if items is None:
                items = []
            items.append(item)
            return items
      wrong: |-
        def push(item, items=list()):
            items.append(item)
            return items

  - id: codex-11
    name: Numeric sort
    tags: [debugging, javascript]
    messages:
      - role: user
        content: |-
          This JavaScript should sort the numbers from low to high, but gives [1, 10, 9]. Fix it. Reply with the code only.

          [10, 9, 1].sort();
    evaluators:
      - type: regex
        value: '(sort|toSorted)\(\s*(function\s*)?\((\w+),\s*(\w+)\)\s*(=>)?\s*(\{\s*return\s+)?\3\s*-\s*\4\b'
    metadata:
      right: '[10, 9, 1].sort((a, b) => a - b);'
      wrong: '[10, 9, 1].sort((a, b) => b - a);'
      also_right:
        - '[10, 9, 1].sort(function (x, y) { return x - y; });'

  - id: codex-12
    name: Missing base case
    tags: [debugging, python]
    messages:
      - role: user
        content: |-
          This Python function never stops. Fix it, so that it works for 0 and above. Reply with the code only.

          def factorial(n):
              return n * factorial(n - 1)
    evaluators:
      - type: regex
        value: 'if\s+(n\s*(==\s*0|<=\s*[01]|<\s*[12]|in\s*[(\[{]0,\s*1)|not n)\b[^\n:]*:(\s*#[^\n]*)?\s*return\s+1\b|return\s+1\s+if\s+n\s*(==\s*0|<=\s*[01]|<\s*[12])\b|if\s+n(\s*>\s*[01])?\s+else\s+1\b'
      - type: regex
        value: 'n\s*\*\s*factorial\(n\s*-\s*1\)'
    metadata:
      right: |-
        def factorial(n):
            if n <= 1:
                return 1
            return n * factorial(n - 1)
      wrong: |-
        def factorial(n):
            if n == 0:
                return 0
            return n * factorial(n - 1)
      also_right:
        - "def factorial(n):\n    if n in (0, 1):  # base case\n        return 1\n    return n * factorial(n - 1)"
        - "def factorial(n):\n    return n * factorial(n - 1) if n > 0 else 1"

  - id: codex-13
    name: Compare with NULL
    tags: [debugging, sql]
    messages:
      - role: user
        content: |-
          This SQL should find the tasks with no owner, but never returns a row. Fix it. Reply with the code only.

          SELECT id FROM tasks WHERE owner = NULL;
    evaluators:
      - type: regex
        value: '(?i)(?<!\(\s*)select\s+id\s+from\s+tasks\s+where\s+owner\s+is\s+null'
    metadata:
      right: SELECT id FROM tasks WHERE owner IS NULL;
      wrong: SELECT id FROM tasks WHERE owner = 'NULL';
      also_wrong:
        - SELECT id FROM tasks WHERE parent = (SELECT id FROM tasks WHERE owner IS NULL);

  - id: codex-14
    name: Filter groups
    tags: [sql]
    messages:
      - role: user
        content: Given orders(id, customer_id), write SQL that lists each customer_id with more than 5 orders.
          Reply with the code only.
    evaluators:
      - type: regex
        value: '(?is)from\s+orders\b.*group\s+by\s+(\w+\.)?customer_id\s+having\s+(count\([^)]+\)|\w+)\s*(>\s*5|>=\s*6)\b'
    metadata:
      right: SELECT customer_id FROM orders GROUP BY customer_id HAVING COUNT(*) > 5;
      wrong: SELECT customer_id FROM orders WHERE COUNT(*) > 5 GROUP BY customer_id;

  - id: codex-15
    name: Rows with no match
    tags: [sql]
    messages:
      - role: user
        content: Given authors(id, name) and books(id, author_id), write SQL that lists the names of authors
          with no books. Reply with the code only.
    evaluators:
      - type: regex
        value: '(?is)from\s+authors\b.*(left\s+(outer\s+)?join\s+books\b.*author_id.*\bis\s+null|not\s+(exists|in)\s*\(\s*select\b.*from\s+books)'
    metadata:
      right: SELECT a.name FROM authors a LEFT JOIN books b ON b.author_id = a.id WHERE b.id IS NULL;
      wrong: SELECT a.name FROM authors a JOIN books b ON b.author_id = a.id WHERE b.id IS NULL;
      also_right:
        - SELECT name FROM authors WHERE id NOT IN (SELECT author_id FROM books);

  - id: codex-16
    name: Top three
    tags: [sql]
    messages:
      - role: user
        content: Given products(name, price), write PostgreSQL that returns the names of the 3 most expensive
          products. Reply with the code only.
    evaluators:
      - type: regex
        value: '(?is)from\s+products\b.*order\s+by\s+(\w+\.)?price\s+desc(\s+nulls\s+last)?(,\s*[\w.]+(\s+asc)?)?\s+(limit|fetch\s+first)\s+3\b'
    metadata:
      right: SELECT name FROM products ORDER BY price DESC LIMIT 3;
      wrong: SELECT name FROM products ORDER BY price LIMIT 3;
      also_right:
        - "SELECT name FROM products ORDER BY price DESC, name LIMIT 3;"

  - id: codex-17
    name: Bind a parameter
    tags: [sql, python, security]
    messages:
      - role: user
        content: |-
          Rewrite this sqlite3 call as a parameterized query. Reply with the code only.

          cursor.execute(f"SELECT * FROM users WHERE name = '{name}'")
    evaluators:
      - type: regex
        value: '(?i)where\s+name\s*=\s*(\?|:\w+)'
      - type: regex
        value: '\(name,\s*\)|\[name\]|:\s*name\s*\}'
    metadata:
      right: cursor.execute("SELECT * FROM users WHERE name = ?", (name,))
      wrong: cursor.execute("SELECT * FROM users WHERE name = ?", (name))

  - id: codex-18
    name: Counter component
    tags: [react, javascript]
    messages:
      - role: user
        content: 'Write a React function component Counter: a button that shows a count, which starts at 0 and
          goes up by 1 on each click. Reply with the code only.'
    evaluators:
      - type: regex
        value: '\[\w+,\s*set\w+\]\s*=\s*(React\.)?useState(<number>)?\(0\)'
      - type: regex
        value: 'set\w+\([^\n]*\+\s*1\b'
      - type: regex
        value: 'onClick=\{\s*(\(\w*\)\s*=>|\w+\s*\})'
    metadata:
      right: |-
        function Counter() {
          const [count, setCount] = useState(0);
          return <button onClick={() => setCount(count + 1)}>{count}</button>;
        }
      wrong: |-
        function Counter() {
          const [count, setCount] = useState(0);
          return <button onClick={setCount(count + 1)}>{count}</button>;
        }

  - id: codex-19
    name: Effect dependencies
    tags: [react, javascript]
    messages:
      - role: user
        content: |-
          Change this React effect to run on mount and then only when userId changes. Reply with the code only.

          useEffect(() => { loadUser(userId); });
    evaluators:
      - type: regex
        value: '(?s)useEffect\(.*loadUser\(userId\).*,\s*\[userId(,\s*loadUser)?\]\s*\)'
    metadata:
      right: useEffect(() => { loadUser(userId); }, [userId]);
      wrong: useEffect(() => { loadUser(userId); }, []);

  - id: codex-20
    name: List keys
    tags: [react, javascript]
    messages:
      - role: user
        content: |-
          React warns about this list. Each todo has a unique id, and the list can be reordered. Fix it. Reply with the code only.

          todos.map(todo => <li>{todo.text}</li>)
    evaluators:
      - type: regex
        value: '<li\s+key=\{\w+\.id\}'
    metadata:
      right: todos.map(todo => <li key={todo.id}>{todo.text}</li>)
      wrong: todos.map((todo, i) => <li key={i}>{todo.text}</li>)

  - id: codex-21
    name: Express route
    tags: [rest, javascript]
    messages:
      - role: user
        content: Write an Express route that answers GET /users/:id with that id as JSON. Reply with the code
          only.
    evaluators:
      - type: regex
        value: '\.get\(\s*["''`]/users/:id["''`]'
      - type: regex
        value: '\w+\.params\.id\b|\{\s*id\s*\}\s*=\s*\w+\.params'
      - type: regex
        value: '\.json\(|\.send\(\s*\{'
    metadata:
      right: 'app.get(''/users/:id'', (req, res) => res.json({ id: req.params.id }));'
      wrong: 'app.get(''/users/:id'', (req, res) => res.json({ id: req.query.id }));'

  - id: codex-22
    name: FastAPI route
    tags: [rest, python]
    messages:
      - role: user
        content: Write a FastAPI route that creates an item at /items and answers with the status code for Created.
          Reply with the code only.
    evaluators:
      - type: regex
        value: '@\w+\.post\(\s*["'']/items/?["'']'
      - type: regex
        value: 'status_code\s*=\s*(201|(status\.)?HTTP_201_CREATED|HTTPStatus\.CREATED)'
    metadata:
      right: |-
        @app.post("/items", status_code=201)
        def create(item: Item):
            return item
      wrong: |-
        @app.post("/items", status_code=200)
        def create(item: Item):
            return item

  - id: codex-23
    name: Send JSON with fetch
    tags: [rest, javascript]
    messages:
      - role: user
        content: Write a JavaScript fetch call that posts the object note to /api/notes as JSON. Reply with
          the code only.
    evaluators:
      - {type: contains, value: /api/notes}
      - type: regex
        value: '(?i)method["'']?:\s*["'']POST["'']'
      - type: regex
        value: 'JSON\.stringify\(note\)'
      - {type: regex, value: '(?i)content-type.{1,6}application/json'}
    metadata:
      right: |-
        fetch('/api/notes', {
          method: 'POST',
          headers: { 'Content-Type': 'application/json' },
          body: JSON.stringify(note),
        });
      wrong: |-
        fetch('/api/notes', {
          method: 'POST',
          headers: { 'Content-Type': 'application/json' },
          body: note,
        });
      also_wrong:
        - "fetch('/notes', {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(note)})"

  - id: codex-24
    name: Generic function
    tags: [typescript]
    messages:
      - role: user
        content: Write a generic TypeScript function first that returns the first item of an array, or undefined
          if it is empty. Declare its return type. Reply with the code only.
    evaluators:
      - type: regex
        value: 'first\s*(=\s*)?<(\w+),?>\s*\(\w+:\s*(readonly\s+)?(\2\[\]|(Readonly)?Array<\2>)\)\s*:\s*(\2\s*\|\s*undefined|undefined\s*\|\s*\2)[\s\S]*(\[0\]|\.at\(0\))'
    metadata:
      right: |-
        function first<T>(items: T[]): T | undefined {
          return items[0];
        }
      wrong: |-
        function first(items: any[]): any {
          return items[0];
        }

  - id: codex-25
    name: Handle a Go error
    tags: [go]
    messages:
      - role: user
        content: |-
          Change this Go code to return the error instead of ignoring it. The function around it returns only an error. Reply with the code only.

          data, _ := os.ReadFile(path)
    evaluators:
      - type: regex
        value: '(?s)data,\s*(\w\w+)\s*:=\s*os\.ReadFile\(path\).*if\s+\1\s*!=\s*nil\s*\{\s*return\s+(\1|fmt\.Errorf)'
    metadata:
      right: |-
        data, err := os.ReadFile(path)
        if err != nil {
            return err
        }
      wrong: |-
        data, err := os.ReadFile(path)
        if err != nil {
            return nil
        }
