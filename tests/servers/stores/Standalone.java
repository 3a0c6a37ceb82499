import org.apache.hadoop.hbase.master.HMaster;
import org.apache.hadoop.hbase.rest.RESTServer;

/** ZooKeeper, a master, a region server and the REST gateway, in one process. */
public class Standalone {
    public static void main(String[] arguments) throws Exception {
        new Thread(() -> HMaster.main(new String[] {"start"})).start();
        RESTServer.main(new String[] {"start"});
    }
}
