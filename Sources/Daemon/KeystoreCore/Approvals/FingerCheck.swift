import KeystoreAPI
import KeystorePOSIX

/// Asks for a finger. It counts the wrong ones against the user, and has the prompt show each.
struct FingerCheck: Authenticator {
    let reader: any FingerprintReader
    let subject: PromptSubject
    let user: User

    func ask(_ question: Question, cancel: Descriptor) -> Verdict {
        // The calls before this one in the queue may have spent the tries.
        guard user.snapshot.hasFingersLeft else { return .unavailable }
        var left = Limits.wrongFingersInCall
        let verdict = reader.ask(question, cancel: cancel) {
            left = min(left - 1, user.countWrongFinger())
            user.prompts.noteWrongFinger(at: subject, leaving: left)
            return left > 0
        }
        guard verdict == .approved else { return verdict }
        // A match counts only if the prints are still the record's, so that a finger enrolled meanwhile is no use.
        guard let digest = subject.record.facts.prints, reader.digestOfPrints(of: question.uid) == digest else {
            return .unavailable
        }
        return user.acceptFinger() ? .approved : .unavailable
    }
}
