import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// What the user is shown for a prompt. Lines may hold anyone's words, so a dialog escapes each.
package struct Question {
    let prompt: Prompt
    /// False for a notice that asks for a finger, and that the user can only dismiss.
    var asksForPasscode: Bool
    /// What was wrong with the last answer.
    var problem: String?

    var offersFingerprint: Bool { prompt.methods.contains(.fingerprint) }

    /// The caller's words come last, so that nothing in them can pass for a later line of ours.
    var lines: [String] {
        [request, "Asked by: \(prompt.caller)", "Key: \(prompt.alias)", "Operation: \(prompt.operation)"]
            + (prompt.reason.map { ["In the caller's own words: \"\($0)\""] } ?? [])
    }

    private var request: String {
        let goal = prompt.operation == "unlock" ? "unlock your keystore" : "approve the use of a key"
        guard asksForPasscode else { return "Touch the fingerprint reader to \(goal)." }
        return
            "Enter your keystore passcode\(offersFingerprint ? ", or touch the fingerprint reader," : "") to \(goal)."
    }
}

/// A way to put a question to the user.
package protocol Dialog {
    /// Closes as soon as `ended` is readable.
    func ask(_ question: Question, until ended: Descriptor) throws -> SecretReply
}

extension Terminal: Dialog {
    package func ask(_ question: Question, until ended: Descriptor) throws -> SecretReply {
        try show(question.problem.map { [$0] } ?? question.lines)
        let label = question.asksForPasscode ? "Passcode: " : "Waiting for a finger. Enter refuses. "
        let reply = try readSecret(label, until: ended)
        if case .abandoned = reply { try show(["The request has ended."]) }
        return reply
    }
}

extension Dialog {
    /// Asks until the prompt is approved, refused or ended. One that only polkit can approve is left to its agent.
    func serve(_ entry: PromptQueue.Entry, through keystore: Keystore, in invocation: Invocation) throws {
        let methods = entry.prompt.methods
        var question = Question(prompt: entry.prompt, asksForPasscode: methods.contains(.passcode))
        guard question.asksForPasscode || question.offersFingerprint else { return }
        while true {
            let reply = try ask(question, until: entry.ended.descriptor)
            if case .abandoned = reply { return }
            do throws(KeystoreError) {
                guard case .given(let passcode) = reply, question.asksForPasscode else {
                    return try keystore.refusePrompt(entry.prompt.id)
                }
                return try keystore.answerPrompt(entry.prompt.id, passcode: passcode)
            } catch {
                question.problem = error.description
                switch error {
                case .promptNotFound: return
                case .wrongPasscode(0), .passcodeBlocked:
                    guard methods != [.passcode] else { throw error }
                    invocation.tell(error.description)
                    guard question.offersFingerprint else { return }
                    question.asksForPasscode = false
                case .wrongPasscode, .throttled, .invalidParameter: continue
                default: throw error
                }
            }
        }
    }
}
