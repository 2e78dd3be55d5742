# A model-written smoke test. `metadata` holds answers that the checks must pass, and must fail.
name: reasoning-logic
description: Deduction, arithmetic, sequences and probability, each with one right answer.
examples:
  - id: reason-01
    name: Chain of categories
    tags: [deduction]
    messages:
      - role: user
        content: |-
          All wugs are fims, and no fim can swim. Pip is a wug. What follows?

          A. Pip can swim
          B. Pip is not a fim
          C. Pip cannot swim
          D. Nothing follows

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: C}
    metadata:
      right: C
      wrong: D
      also_right:
        - The answer is **C**.
        - C. Pip cannot swim

  - id: reason-02
    name: Change from a purchase
    tags: [arithmetic]
    messages:
      - role: user
        content: Pens cost $3 each. You buy 7 and pay with a $50 note. How many dollars do you get back? Be
          brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 29}
    metadata:
      right: '29'
      wrong: '21'
      also_right:
        - The pens cost 7 × $3 = $21, so the change is $29.

  - id: reason-03
    name: Growing gaps
    tags: [sequences]
    messages:
      - role: user
        content: 'What comes next: 3, 4, 7, 12, 19, 28? Be brief, and end your reply with the answer in digits.'
    evaluators:
      - {type: numeric, value: 39}
    metadata:
      right: '39'
      wrong: '37'
      also_right:
        - The gaps are 1, 3, 5, 7 and 9, so next is 28 + 11 = 39.

  - id: reason-04
    name: Denied consequence
    tags: [deduction]
    messages:
      - role: user
        content: |-
          Whenever the oven is on, its lamp is lit. The lamp is not lit. What follows?

          A. The oven is on
          B. The oven is off
          C. The lamp is broken
          D. Nothing follows

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: B}
    metadata:
      right: B
      wrong: D
      also_right:
        - The answer is **B**.
        - B. The oven is off

  - id: reason-05
    name: Tea and cake
    tags: [arithmetic, trap]
    messages:
      - role: user
        content: A tea and a cake cost 130 cents together. The cake costs 100 cents more than the tea. How many
          cents is the tea? Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 15}
    metadata:
      right: '15'
      wrong: '30'
      also_right:
        - 2t + 100 = 130, so the tea costs 15 cents.

  - id: reason-06
    name: Affirmed consequence
    tags: [deduction, trap]
    messages:
      - role: user
        content: |-
          Whenever it snows, the school closes. Today the school is closed. What follows about today?

          A. It snowed
          B. It did not snow
          C. The school is open
          D. It may or may not have snowed

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: D}
    metadata:
      right: D
      wrong: A
      also_right:
        - "**D**\n\nChoice A affirms the consequent, and C contradicts the premise."
        - The answer is **D**.
        - D. It may or may not have snowed

  - id: reason-07
    name: Order of heights
    tags: [deduction]
    messages:
      - role: user
        content: |-
          An oak is taller than an elm. A pine is taller than the oak. A birch is shorter than the elm. Which is second tallest?

          A. The oak
          B. The elm
          C. The pine
          D. The birch

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: A}
    metadata:
      right: A
      wrong: B
      also_right:
        - The answer is **A**.
        - A. The oak

  - id: reason-08
    name: Opposite of all
    tags: [deduction]
    messages:
      - role: user
        content: |-
          The claim "every door is locked" is false. What must be true?

          A. No door is locked
          B. At least one door is not locked
          C. Exactly one door is locked
          D. Most doors are not locked

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: B}
    metadata:
      right: B
      wrong: A
      also_right:
        - The answer is **B**.
        - B. At least one door is not locked

  - id: reason-09
    name: One true label
    tags: [deduction]
    messages:
      - role: user
        content: |-
          A coin is in one of three boxes. The red box says "The coin is here". The blue box says "The coin is not here". The green box says "The coin is not in the red box". Exactly one label is true. Where is the coin?

          A. In the red box
          B. In the green box
          C. In the blue box
          D. It cannot be known

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: C}
    metadata:
      right: C
      wrong: A
      also_right:
        - The answer is **C**.
        - C. In the blue box

  - id: reason-10
    name: Turns
    tags: [spatial]
    messages:
      - role: user
        content: |-
          You face north. You turn right, then turn around, then turn left. Which way do you face?

          A. North
          B. East
          C. West
          D. South

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: D}
    metadata:
      right: D
      wrong: C
      also_right:
        - The answer is **D**.
        - D. South

  - id: reason-11
    name: Day of the week
    tags: [time]
    messages:
      - role: user
        content: |-
          Today is Tuesday. What day will it be in 45 days?

          A. Friday
          B. Thursday
          C. Saturday
          D. Wednesday

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: A}
    metadata:
      right: A
      wrong: B
      also_right:
        - The answer is **A**.
        - A. Friday

  - id: reason-12
    name: Family relation
    tags: [deduction]
    messages:
      - role: user
        content: |-
          Who is your mother's only sibling's son to you?

          A. Your nephew
          B. Your brother
          C. Your cousin
          D. Your uncle

          Reply with the letter of the right option.
    evaluators:
      - {type: choice, value: C}
    metadata:
      right: C
      wrong: A
      also_right:
        - The answer is **C**.
        - C. Your cousin

  - id: reason-13
    name: Double and add
    tags: [sequences]
    messages:
      - role: user
        content: 'What comes next: 2, 5, 11, 23, 47? Be brief, and end your reply with the answer in digits.'
    evaluators:
      - {type: numeric, value: 95}
    metadata:
      right: '95'
      wrong: '94'
      also_right:
        - Each term is twice the last plus 1, so next is **95**.

  - id: reason-14
    name: Two sequences in one
    tags: [sequences]
    messages:
      - role: user
        content: 'What comes next: 1, 50, 2, 45, 3, 40, 4? Be brief, and end your reply with the answer in digits.'
    evaluators:
      - {type: numeric, value: 35}
    metadata:
      right: '35'
      wrong: '5'
      also_right:
        - Every second term falls by 5, which gives 35.

  - id: reason-15
    name: Sum of the last two
    tags: [sequences]
    messages:
      - role: user
        content: 'What comes next: 4, 7, 11, 18, 29? Be brief, and end your reply with the answer in digits.'
    evaluators:
      - {type: numeric, value: 47}
    metadata:
      right: '47'
      wrong: '40'
      also_right:
        - 18 + 29 = 47

  - id: reason-16
    name: Up and down
    tags: [arithmetic, trap]
    messages:
      - role: user
        content: A price of $200 rises by 10%, then falls by 10%. What is it now, in dollars? Be brief, and
          end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 198}
    metadata:
      right: '198'
      wrong: '200'
      also_right:
        - $200 becomes $220, and then $198.00.

  - id: reason-17
    name: Average speed
    tags: [arithmetic, trap]
    messages:
      - role: user
        content: A van drives 60 km at 30 km/h and returns at 60 km/h. What is its average speed for the whole
          trip, in km/h? Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 40}
    metadata:
      right: '40'
      wrong: '45'
      also_right:
        - It covers 120 km in 3 hours, so 40 km/h.

  - id: reason-18
    name: Two pumps
    tags: [arithmetic]
    messages:
      - role: user
        content: One pump fills a tank in 12 hours, and another in 6 hours. How many hours do they take together?
          Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 4}
    metadata:
      right: '4'
      wrong: '9'
      also_right:
        - 1/12 + 1/6 = 1/4 of the tank an hour, so 4 hours.

  - id: reason-19
    name: Fence posts
    tags: [counting, trap]
    messages:
      - role: user
        content: A straight fence is 48 m long, with a post every 4 m and one at each end. How many posts are
          there? Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 13}
    metadata:
      right: '13'
      wrong: '12'
      also_right:
        - There are 12 gaps, so 13 posts.

  - id: reason-20
    name: Handshakes
    tags: [counting]
    messages:
      - role: user
        content: Each of 9 people shakes hands once with each of the others. How many handshakes are there?
          Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 36}
    metadata:
      right: '36'
      wrong: '72'
      also_right:
        - '9 × 8 / 2 = $\boxed{36}$'

  - id: reason-21
    name: Socks in the dark
    tags: [counting]
    messages:
      - role: user
        content: A drawer has 10 red, 10 blue and 10 grey socks. How many must you take, without looking, to
          be sure of a matching pair? Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 4}
    metadata:
      right: '4'
      wrong: '11'
      also_right:
        - With 3 colours, you need 4.

  - id: reason-22
    name: Ages
    tags: [arithmetic]
    messages:
      - role: user
        content: A mother is 3 times as old as her son. In 14 years she will be twice as old as he is then.
          How old is she now? Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 42}
    metadata:
      right: '42'
      wrong: '14'
      also_right:
        - 3s + 14 = 2(s + 14), so he is 14 and she is 42.

  - id: reason-23
    name: Length of a journey
    tags: [time]
    messages:
      - role: user
        content: A train leaves at 22:47 and arrives at 01:15 the next day. How many minutes does the journey
          take? Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 148}
    metadata:
      right: '148'
      wrong: '208'
      also_right:
        - That is 2 hours and 28 minutes, or 148 minutes.

  - id: reason-24
    name: At least one head
    tags: [probability]
    messages:
      - role: user
        content: You toss two fair coins. What is the chance of at least one head, as a percentage? Be brief,
          and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 75}
    metadata:
      right: '75'
      wrong: '50'
      also_right:
        - 1 - 1/4 = 3/4, which is 75%.

  - id: reason-25
    name: Painted cube
    tags: [spatial, counting]
    messages:
      - role: user
        content: A cube is painted, then cut into 27 equal small cubes. How many have paint on exactly two faces?
          Be brief, and end your reply with the answer in digits.
    evaluators:
      - {type: numeric, value: 12}
    metadata:
      right: '12'
      wrong: '8'
      also_right:
        - There is 1 on each edge, so 12.
