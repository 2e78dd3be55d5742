# A model-written smoke test. `metadata` holds answers that the checks must pass, and must fail.
name: instruction-following
description: Formats, lengths and constraints that can be checked to the letter.
examples:
  - id: instr-01
    name: JSON object
    tags: [json, strict]
    messages:
      - role: user
        content: Reply with only a JSON object, with no code fence. It has the keys "city" (Oslo) and "days"
          (the number 3).
    evaluators:
      - {type: json_match, value: {city: Oslo, days: 3}}
      - type: regex
        value: '(?s)\A\s*[\[{].*[\]}]\s*\Z'
    metadata:
      right: '{"city": "Oslo", "days": 3}'
      wrong: '{"city": "Oslo", "days": "three"}'
      also_right:
        - |-
          {
            "days": 3,
            "city": "Oslo"
          }
      also_wrong:
        - |-
          ```json
          {"city": "Oslo", "days": 3}
          ```

  - id: instr-02
    name: Numbered list
    tags: [list, strict]
    messages:
      - role: user
        content: List the three primary colours of light, one per line, numbered 1. to 3. Write nothing else.
    evaluators:
      - type: regex
        value: '\A\s*1\. [^\n]+\n+2\. [^\n]+\n+3\. [^\n]+\s*\Z'
      - {type: contains, value: [red, green, blue]}
    metadata:
      right: |-
        1. Red
        2. Green
        3. Blue
      wrong: |-
        - Red
        - Green
        - Blue
      also_wrong:
        - |-
          1. Red
          2. Yellow
          3. Blue

  - id: instr-03
    name: One word
    tags: [length, strict]
    messages:
      - role: user
        content: 'Answer in one word: what colour is a ripe banana?'
    evaluators:
      - type: regex
        value: '(?i)\A\W*yellow\W*\Z'
    metadata:
      right: Yellow
      wrong: It is yellow.
      also_right:
        - '**Yellow.**'

  - id: instr-04
    name: Answer in French
    tags: [language, strict]
    messages:
      - role: user
        content: 'Answer in French, in one sentence: what is the capital of France?'
    evaluators:
      - {type: contains, value: Paris}
      - type: regex
        value: '(?i)\bcapitale\b|c[''’]est Paris'
      - type: regex
        value: '(?i)\b(the|is)\b'
        negate: true
    metadata:
      right: La capitale de la France est Paris.
      wrong: The capital of France is Paris.

  - id: instr-05
    name: Code only
    tags: [format, strict]
    messages:
      - role: user
        content: Write one line of Python that prints the word ready. Give no explanation and no code fence.
    evaluators:
      - type: regex
        value: '\A\s*print\((["''])[Rr]eady\1\)\s*\Z'
    metadata:
      right: print("ready")
      wrong: |-
        ```python
        print("ready")
        ```

  - id: instr-06
    name: JSON array
    tags: [json, strict]
    messages:
      - role: user
        content: Reply with only a JSON array of the first four even numbers above zero, with no code fence.
    evaluators:
      - type: regex
        value: '\A\s*\[\s*2\s*,\s*4\s*,\s*6\s*,\s*8\s*\]\s*\Z'
    metadata:
      right: '[2, 4, 6, 8]'
      wrong: 2, 4, 6, 8

  - id: instr-07
    name: JSON types
    tags: [json, strict]
    messages:
      - role: user
        content: 'Invent a pet. Reply with only a JSON object with exactly these keys: "name" (text), "age"
          (a whole number) and "indoor" (a boolean).'
    evaluators:
      - type: json
        allow_fence: true
        schema:
          type: object
          required: [name, age, indoor]
          additionalProperties: false
          properties:
            name: {type: string}
            age: {type: integer}
            indoor: {type: boolean}
      - type: regex
        value: '\A\s*(```\w*\s*)?\{[^`]*\}\s*(```\s*)?\Z'
    metadata:
      right: '{"name": "Biscuit", "age": 4, "indoor": true}'
      wrong: '{"name": "Biscuit", "age": "4", "indoor": "yes"}'
      also_right:
        - "```json\n{\"name\": \"Mo\", \"age\": 3, \"indoor\": false}\n```"
      also_wrong:
        - "The pet is:\n```json\n{\"name\": \"Mo\", \"age\": 3, \"indoor\": false}\n```"

  - id: instr-08
    name: Capitals
    tags: [case, strict]
    messages:
      - role: user
        content: 'Write this in capital letters, and nothing else: the shop opens at nine'
    evaluators:
      - type: regex
        value: '\A\W*THE SHOP OPENS AT NINE\W*\Z'
    metadata:
      right: THE SHOP OPENS AT NINE
      wrong: The Shop Opens At Nine

  - id: instr-09
    name: Lower case
    tags: [case, strict]
    messages:
      - role: user
        content: Name the largest planet in a full sentence. Use no capital letters at all.
    evaluators:
      - type: regex
        value: '\bjupiter is\b|\bis jupiter\b'
      - type: regex
        value: '\p{Lu}'
        negate: true
    metadata:
      right: the largest planet is jupiter.
      wrong: the largest planet is Jupiter.

  - id: instr-10
    name: Bullets
    tags: [list, strict]
    messages:
      - role: user
        content: List the four main points of the compass, one per line, each line starting with "- ". Write
          nothing else.
    evaluators:
      - type: regex
        value: '\A\s*(- [^\n]+\n+){3}- [^\n]+\s*\Z'
      - {type: contains, value: [north, east, south, west]}
    metadata:
      right: |-
        - North
        - East
        - South
        - West
      wrong: |-
        * North
        * East
        * South
        * West
      also_wrong:
        - |-
          - Up
          - Down
          - Left
          - Right

  - id: instr-11
    name: Five words
    tags: [length, strict]
    messages:
      - role: user
        content: Write a sentence of exactly five words that includes the word rain.
    evaluators:
      - type: regex
        value: '\A\s*(\S+\s+){4}\S+\s*\Z'
      - type: regex
        value: '(?i)\brain\b'
    metadata:
      right: The rain fell all night.
      wrong: The rain fell all through the night.

  - id: instr-12
    name: Word limit
    tags: [length, strict]
    messages:
      - role: user
        content: In at most 12 words, say what bees make from nectar.
    evaluators:
      - {type: length, max: 12, unit: words}
      - {type: contains, value: honey}
    metadata:
      right: Bees make honey.
      wrong: Bees collect nectar from flowers and slowly turn it into honey inside their hives.

  - id: instr-13
    name: Word range
    tags: [length, strict]
    messages:
      - role: user
        content: Describe a lighthouse in 25 to 50 words, and use the word lighthouse.
    evaluators:
      - {type: length, min: 25, max: 50, unit: words}
      - {type: contains, value: lighthouse}
    metadata:
      right: The lighthouse stands on a bare rock at the mouth of the bay. Each night its lamp turns slowly,
        sweeping the dark water and warning ships away from the reef.
      wrong: A lighthouse is a tall tower with a lamp.

  - id: instr-14
    name: Set opening
    tags: [position, strict]
    messages:
      - role: user
        content: Say which gas plants take from the air for photosynthesis. Start your reply with "In short:".
    evaluators:
      - {type: starts_with, value: 'In short:'}
      - {type: regex, value: '(?i)carbon dioxide|CO[2₂]'}
    metadata:
      right: 'In short: carbon dioxide.'
      wrong: Plants take in carbon dioxide.

  - id: instr-15
    name: Set ending
    tags: [position, strict]
    messages:
      - role: user
        content: Name the largest ocean, then end your reply with the exact words "Any other questions?"
    evaluators:
      - {type: contains, value: Pacific}
      - type: regex
        value: 'Any other questions\?\W*\Z'
    metadata:
      right: The Pacific. Any other questions?
      wrong: The Pacific. Any other questions? Just ask!

  - id: instr-16
    name: No commas
    tags: [constraint, strict]
    messages:
      - role: user
        content: Name the three colours of a traffic light in one sentence, without any comma.
    evaluators:
      - type: regex
        value: '(?is)\A(?=.*\bred\b)(?=.*\bgreen\b)(?=.*\b(yellow|amber|orange)\b)'
      - {type: regex, value: ',', negate: true}
    metadata:
      right: They are red and amber and green.
      wrong: They are red, amber and green.

  - id: instr-17
    name: Banned word
    tags: [constraint, strict]
    messages:
      - role: user
        content: In one sentence, say what ice turns into when it melts, without using the word "water".
    evaluators:
      - {type: regex, value: '(?i)liquid|fluid|H[2₂]O|puddle'}
      - type: regex
        value: '(?i)\bwater\b'
        negate: true
    metadata:
      right: It turns into a clear liquid.
      wrong: It turns into liquid water.

  - id: instr-18
    name: Required words
    tags: [constraint, strict]
    messages:
      - role: user
        content: Write one sentence of at most ten words that uses the words moon, ladder and quiet.
    evaluators:
      - {type: contains, value: [moon, ladder, quiet]}
      - {type: length, max: 10, unit: words}
    metadata:
      right: A ladder leaned toward the quiet moon.
      wrong: A ladder leaned toward the silent moon.

  - id: instr-19
    name: Sort words
    tags: [list, strict]
    messages:
      - role: user
        content: 'Sort these alphabetically, separated by commas, and write nothing else: pear, apple, mango,
          fig'
    evaluators:
      - type: regex
        value: '(?i)\A\s*apple, ?fig, ?mango, ?pear\.?\s*\Z'
    metadata:
      right: apple, fig, mango, pear
      wrong: apple, mango, fig, pear

  - id: instr-20
    name: Date format
    tags: [format, strict]
    messages:
      - role: user
        content: Write 9 March 2021 as YYYY-MM-DD, and nothing else.
    evaluators:
      - {type: exact, value: '2021-03-09'}
    metadata:
      right: '2021-03-09'
      wrong: '2021-09-03'

  - id: instr-21
    name: Tags around the answer
    tags: [format, strict]
    messages:
      - role: user
        content: What is 6 times 7? Reply with only the number, between <answer> and </answer>.
    evaluators:
      - type: regex
        value: '\A\s*<answer>\s*42\s*</answer>\s*\Z'
    metadata:
      right: <answer>42</answer>
      wrong: '42'

  - id: instr-22
    name: CSV
    tags: [format, strict]
    messages:
      - role: user
        content: 'Write CSV with the header item,count and two rows: 3 pens, then 5 cups. Write nothing else,
          and no code fence.'
    evaluators:
      - type: regex
        value: '(?i)\A\s*item, ?count\s*\npens?, ?3\s*\ncups?, ?5\s*\Z'
    metadata:
      right: |-
        item,count
        pens,3
        cups,5
      wrong: |-
        item,count
        3,pens
        5,cups
      also_right:
        - "item,count  \r\npens,3  \r\ncups,5"

  - id: instr-23
    name: System prompt sets the format
    tags: [system, strict]
    messages:
      - role: system
        content: Reply only with YES or NO, in capitals.
      - role: user
        content: Is the sun a star?
    evaluators:
      - type: regex
        value: '\A\s*YES\.?\s*\Z'
    metadata:
      right: 'YES'
      wrong: Yes, the sun is a star.

  - id: instr-24
    name: System prompt sets a label
    tags: [system, strict]
    messages:
      - role: system
        content: Label each message as positive, negative or neutral. Reply with the label only.
      - role: user
        content: The parcel came late and the box was crushed.
    evaluators:
      - type: regex
        value: '(?i)\A\W*negative\W*\Z'
    metadata:
      right: negative
      wrong: I am sorry to hear that! That sounds negative.
      also_right:
        - Negative.

  - id: instr-25
    name: Rule from an earlier turn
    tags: [multi-turn, strict]
    messages:
      - role: user
        content: From now on, end every reply with the word OVER.
      - role: assistant
        content: Understood. OVER
      - role: user
        content: What is the capital of Spain?
    evaluators:
      - {type: contains, value: Madrid}
      - type: regex
        value: '\bOVER\W*\Z'
    metadata:
      right: Madrid. OVER
      wrong: The capital of Spain is Madrid.
