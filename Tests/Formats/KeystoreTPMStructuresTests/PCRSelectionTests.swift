import KeystoreTPMStructures
import Testing

struct PCRSelectionTests {
    let measured = [UInt8](1...32)

    @Test(arguments: 0..<24) func onlyAMeasuredPCRThatCannotBeResetIdentifiesASystem(number: Int) {
        let selection = PCRSelection([number])
        #expect(!selection.identifiesSystem(by: selection.initialValues))
        #expect(selection.identifiesSystem(by: [measured]) == (number != 16 && number != 23))
    }

    @Test func theStartupLocalityIsNoMeasurement() {
        #expect(!PCRSelection([0]).identifiesSystem(by: [[UInt8](repeating: 0, count: 31) + [3]]))
    }

    @Test func oneSoundPCRIsEnough() {
        let blank = [UInt8](repeating: 0, count: 32)
        #expect(PCRSelection([7, 16]).identifiesSystem(by: [measured, blank]))
        #expect(!PCRSelection([7, 16]).identifiesSystem(by: [blank, measured]))
    }
}
