import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import SecretMemory

/// What a dialog puts to the user.
package struct Question {
    let wording: Wording
    /// For a finger the dialog is a notice, which the user can only dismiss.
    let answer: Wording.Answer
    /// What was wrong with the last answer.
    let problem: String?
}

/// How a dialog ended.
package enum DialogReply {
    case passcode(SecretBytes)
    case allowed
    case refused
    /// It was no longer wanted.
    case abandoned

    /// From a line that was typed. Only a word says yes, so that a stray Enter does not.
    init(_ typed: SecretReply, to answer: Wording.Answer) {
        switch (typed, answer) {
        case (.abandoned, _): self = .abandoned
        case (.declined, _), (.given, .finger): self = .refused
        case (.given(let passcode), .passcode): self = .passcode(passcode)
        case (.given(let line), .yesOrNo):
            // It may be a passcode, typed out of habit, so it does not become a string.
            let isYes = line.withBytes { bytes in
                ["y", "Y", "yes", "Yes", "YES"].contains { bytes.elementsEqual($0.utf8) }
            }
            self = isYes ? .allowed : .refused
        }
    }
}

/// A way to put a question to the user.
package protocol Dialog {
    /// Closes as soon as `ended` is readable.
    func ask(_ question: Question, until ended: Descriptor) throws -> DialogReply
}

extension Terminal: Dialog {
    package func ask(_ question: Question, until ended: Descriptor) throws -> DialogReply {
        try show(question.problem.map { [$0] } ?? question.wording.plainLines)
        let label =
            switch question.answer {
            case .yesOrNo: "Allow? [y/N] "
            case .passcode: "Passcode: "
            case .finger: "Waiting for a finger. Enter refuses. "
            }
        return DialogReply(try readSecret(label, until: ended), to: question.answer)
    }
}

extension Dialog {
    /// Asks until the prompt is approved, refused, changed or ended. One that only polkit can approve is left to its
    /// agent.
    func serve(_ entry: PromptQueue.Entry, through keystore: Keystore, in invocation: Invocation) throws {
        let id = entry.prompt.id
        let methods = entry.prompt.methods
        let ways: [(AuthenticationMethod, Wording.Answer)] = [
            (.presence, .yesOrNo), (.passcode, .passcode), (.fingerprint, .finger),
        ]
        guard var answer = ways.first(where: { methods.contains($0.0) })?.1 else { return }
        var problem: String?
        while true {
            let question = Question(wording: entry.wording(asking: answer), answer: answer, problem: problem)
            let reply = try ask(question, until: entry.ended.descriptor)
            do throws(KeystoreError) {
                switch reply {
                case .passcode(let passcode): try keystore.answerPrompt(id, passcode: passcode)
                case .allowed: try keystore.approvePrompt(id)
                case .refused: try keystore.refusePrompt(id)
                // A dialog vanishes, but a terminal's question stays on the screen.
                case .abandoned: if !entry.isWaiting() { try? (self as? Terminal)?.show(["The request has ended."]) }
                }
                return
            } catch {
                problem = error.description
                switch error {
                case .promptNotFound: return
                case .wrongPasscode(0), .passcodeBlocked:
                    guard methods != [.passcode] else { throw error }
                    invocation.tell(error.description)
                    guard methods.contains(.fingerprint) else { return }
                    answer = .finger
                case .wrongPasscode, .throttled, .invalidParameter: continue
                default: throw error
                }
            }
        }
    }
}
