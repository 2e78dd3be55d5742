// A word-level diff of two texts.

const MAX_WORD_PAIRS = 4_000_000;
const WORD_PATTERN = /[\p{L}\p{N}\p{M}]+\s*|\S\s*|\s+/gu;

// Returns the child nodes for each text, with the words that the other lacks in <del> or <ins>.
function diffWords(oldText, newText) {
  const [oldWords, newWords] = [oldText, newText].map((text) => text.match(WORD_PATTERN) ?? []);
  const trimWords = (words) => words.map((word) => word.trimEnd());
  const [oldIndexes, newIndexes] = findCommonIndexes(trimWords(oldWords), trimWords(newWords));
  return [highlightWords(oldWords, oldIndexes, "del"), highlightWords(newWords, newIndexes, "ins")];
}

// Returns the indexes of a longest common subsequence, as a set for each array.
// Above MAX_WORD_PAIRS, only the common prefix and suffix are matched.
function findCommonIndexes(oldWords, newWords) {
  const [oldIndexes, newIndexes] = [new Set(), new Set()];
  const addMatch = (oldIndex, newIndex) => {
    oldIndexes.add(oldIndex);
    newIndexes.add(newIndex);
  };
  let [start, oldEnd, newEnd] = [0, oldWords.length, newWords.length];
  const hasUnmatchedWords = () => start < oldEnd && start < newEnd;
  while (hasUnmatchedWords() && oldWords[start] === newWords[start]) addMatch(start, start++);
  while (hasUnmatchedWords() && oldWords[oldEnd - 1] === newWords[newEnd - 1]) addMatch(--oldEnd, --newEnd);
  const [oldCount, newCount] = [oldEnd - start, newEnd - start];
  if (oldCount * newCount > MAX_WORD_PAIRS) return [oldIndexes, newIndexes];
  const isMatch = (i, j) => oldWords[start + i] === newWords[start + j];
  const lengths = Array.from({ length: oldCount + 1 }, () => new Uint16Array(newCount + 1));
  for (let i = oldCount - 1; i >= 0; i--) {
    for (let j = newCount - 1; j >= 0; j--) {
      lengths[i][j] = isMatch(i, j) ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < oldCount && j < newCount; ) {
    if (isMatch(i, j)) addMatch(start + i++, start + j++);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return [oldIndexes, newIndexes];
}

// Wraps each sequence of `words` that is not in `commonIndexes` in a `tagName` element.
function highlightWords(words, commonIndexes, tagName) {
  const segments = [];
  words.forEach((word, index) => {
    const isCommon = commonIndexes.has(index);
    if (segments.at(-1)?.isCommon === isCommon) segments.at(-1).text += word;
    else segments.push({ isCommon, text: word });
  });
  return segments.map(({ isCommon, text }) => (isCommon ? text : createElement(tagName, "", text)));
}

